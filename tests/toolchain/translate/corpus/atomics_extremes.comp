// Atomic minima and maxima of floats.
#version 450
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_float2 : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };

void main() {
    atomicMin(y[0], x[gl_GlobalInvocationID.x]);
    atomicMax(y[1], x[gl_GlobalInvocationID.x]);
}
