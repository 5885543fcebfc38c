// Counters whose loops end at a different turn in each invocation, read after a barrier.
#version 450

layout(local_size_x = 32) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uvec4 y[]; };
shared uint lanes[32];

uint first_zero(uint start) {
    for (uint k = 0;; k++) {
        if (x[start + k] == 0) return k;
    }
}

void count(uint start, inout uvec2 counts) {
    while (x[start + counts.y] != 0) counts.y++;
}

void main() {
    uint i = gl_LocalInvocationIndex, own = 0;
    while (x[i + own] != 0) own++;
    uint returned = first_zero(i + 1);
    uvec2 counts = uvec2(0);
    count(i + 2, counts);
    lanes[i] = i;
    barrier();
    y[i] = uvec4(own, returned, counts.y, lanes[31 - i]);
}
