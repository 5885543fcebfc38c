// Atomics on the texels of several kinds of image, some of which lie outside.
#version 450
#extension GL_EXT_shader_atomic_float : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { ivec3 before[]; };
layout(binding = 2, r32i) uniform iimage2D signed_rows;
layout(binding = 3, r32ui) uniform uimage3D unsigned_slices;
layout(binding = 4, r32i) uniform iimageBuffer tickets;
layout(binding = 5, r32f) uniform image1DArray sums;

void main() {
    int i = int(gl_GlobalInvocationID.x), column = i % 4, value = x[i];  // the images have three columns
    imageAtomicAdd(signed_rows, ivec2(column, 0), value);
    imageAtomicMin(signed_rows, ivec2(column, 1), value);
    imageAtomicMax(signed_rows, ivec2(column, 2), value);
    imageAtomicMin(unsigned_slices, ivec3(column, 0, 0), uint(value));
    imageAtomicMax(unsigned_slices, ivec3(column, 0, 1), uint(value));
    imageAtomicAnd(unsigned_slices, ivec3(column, 0, 2), ~(1u << (value & 15)));
    imageAtomicOr(unsigned_slices, ivec3(column, 0, 3), 1u << (value & 15));
    imageAtomicXor(unsigned_slices, ivec3(column, 0, 4), uint(value));
    imageAtomicAdd(sums, ivec2(column, 1), float(value & 255));
    before[i] = ivec3(imageAtomicAdd(tickets, 0, 1), imageAtomicExchange(tickets, 1, i + 1),
                      imageAtomicCompSwap(tickets, 2, 0, i + 1));
}
