#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Counts each digit in each tile, as counts[digit][tile]. Launch 256 invocations a tile.

#include "sort_tile.glsl"

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Counts { uint counts[]; };

shared uint bins[256];

void main() {
    uint lane = gl_LocalInvocationIndex, first = gl_WorkGroupID.x * TILE, own[EACH];
    [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = keys[min(first + striped(i), count - 1u)];
    bins[lane] = 0u;
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        if (first + striped(i) < count) atomicAdd(bins[digit_of(own[i])], 1u);
    }
    barrier();
    counts[lane * gl_NumWorkGroups.x + gl_WorkGroupID.x] = bins[lane];
}
