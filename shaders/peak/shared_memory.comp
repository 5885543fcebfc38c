#version 450
#extension GL_EXT_control_flow_attributes : require

// Nothing but reads of shared memory, 16 bytes an invocation. Neighbours read neighbours, so no two meet in a bank.
//
// A group copies `table` into shared memory. In each of `rounds` turns an invocation adds up READS of its elements, from
// a start that moves on by `stride`. A compiler does not know the stride, so it can keep no element for a later turn.

const uint GROUP = 256, STARTS = 512, READS = 16, SPACING = 32;
const uint ELEMENTS = STARTS + READS * SPACING;  // 16 KiB, which every device has

layout(local_size_x = GROUP) in;

layout(binding = 0) readonly buffer Table { uvec4 table[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Arguments { uint rounds, stride, count; };

shared uvec4 copy[ELEMENTS];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    [[unroll]] for (uint first = 0u; first < ELEMENTS; first += GROUP) copy[first + lane] = table[first + lane];
    barrier();
    uvec4 sum = uvec4(i);
    [[dont_unroll]] for (uint turn = 0u; turn < rounds; turn++) {
        uint start = (lane + turn * stride) % STARTS;
        [[unroll]] for (uint read = 0u; read < READS; read++) sum += copy[start + read * SPACING];
    }
    if (i < count) y[i] = sum.x ^ sum.y ^ sum.z ^ sum.w;
}
