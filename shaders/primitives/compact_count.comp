#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Counts the flags that are set in each tile. Launch 256 invocations a tile.

#include "mask.glsl"

layout(binding = 1) writeonly buffer Totals { uint totals[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint total;
    group_scan(uint(bitCount(load_flags(count))), total);
    if (gl_LocalInvocationIndex == 0u) totals[gl_WorkGroupID.x] = total;
}
