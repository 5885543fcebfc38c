// Atomics on 64-bit integers.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int64_t x[]; };
layout(binding = 1) buffer Y { int64_t sum, low; uint64_t high, odd; } y;

void main() {
    int64_t value = x[gl_GlobalInvocationID.x];
    atomicAdd(y.sum, value);
    atomicMin(y.low, value);
    atomicMax(y.high, uint64_t(value));
    atomicXor(y.odd, uint64_t(value));
}
