// Images of 64-bit integers.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_image_int64 : require

layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0, r64i) uniform i64image2D values;
layout(binding = 1, r64ui) uniform u64image2D totals;

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    int64_t value = imageLoad(values, p).x;
    imageStore(values, p, i64vec4(-value));
    imageAtomicAdd(totals, ivec2(p.x, 0), uint64_t(value));
    imageAtomicMax(totals, ivec2(p.x, 1), uint64_t(value));
}
