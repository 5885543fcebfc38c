// Atomic sums and exchanges of floats.
#version 450
#extension GL_EXT_shader_atomic_float : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };

shared float sum;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (gl_LocalInvocationIndex == 0) sum = 0.0;
    barrier();
    atomicAdd(sum, x[i]);
    atomicAdd(y[i & 1], x[i]);
    barrier();
    if (gl_LocalInvocationIndex == 0) atomicAdd(y[2], sum);
    if (i == 0) y[4] = atomicExchange(y[3], -2.5);
}
