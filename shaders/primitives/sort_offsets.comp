#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Turns sort_count.comp's totals into each digit's count in all earlier chunks, and writes its count in all of them
// as a further row. Launch 256 invocations a digit.

layout(local_size_x = 256) in;

#include "../common/group_scan.glsl"

layout(binding = 0) buffer Totals { uint totals[]; };
layout(push_constant) uniform Arguments { uint chunks; };  // up to 1024

void main() {
    uint digit = gl_WorkGroupID.x, first = 4u * gl_LocalInvocationIndex, own[4], whole;
    [[unroll]] for (uint i = 0u; i < 4u; i++) own[i] = first + i < chunks ? totals[(first + i) * 256u + digit] : 0u;
    uint before = group_scan(own[0] + own[1] + own[2] + own[3], whole);
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        if (first + i < chunks) totals[(first + i) * 256u + digit] = before;
        before += own[i];
    }
    if (first == 0u) totals[chunks * 256u + digit] = whole;
}
