// Atomics on 32-bit integers in buffers and in shared memory.
#version 450
#extension GL_KHR_memory_scope_semantics : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) coherent buffer Y { int sum, low, high; uint unsigned_high, all_of, any_of, odd, swapped, last; } y;
layout(binding = 2) buffer Tickets { uint tickets[]; };

shared ivec2 counts;

void main() {
    uint i = gl_GlobalInvocationID.x;
    int value = x[i];
    if (gl_LocalInvocationIndex == 0) counts = ivec2(0);
    barrier();
    atomicAdd(counts.y, value);
    tickets[i] = atomicAdd(counts.x, 1);
    barrier();
    if (gl_LocalInvocationIndex == 0) atomicAdd(y.sum, atomicLoad(counts.y, gl_ScopeWorkgroup, 0, 0));
    atomicMin(y.low, value);
    atomicMax(y.high, value);
    atomicMax(y.unsigned_high, uint(value));
    atomicAnd(y.all_of, uint(value) | 0xff00u);
    atomicOr(y.any_of, uint(value) & 0xff0u);
    atomicXor(y.odd, uint(value));
    memoryBarrierBuffer();
    uint expected = 0, seen;
    while ((seen = atomicCompSwap(y.swapped, expected, expected + 3)) != expected) expected = seen;
    if (i == 9) atomicStore(y.last, atomicExchange(y.last, 5u) + 1, gl_ScopeWorkgroup, 0, 0);
}
