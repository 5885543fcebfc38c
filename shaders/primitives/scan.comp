#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The running sum, least or greatest within each tile of 4096 words, carried on from the tiles before it.
//
// `carries` is the inclusive scan of reduce.comp's totals, so the data is read twice and no group waits for another.
// The tile's four quarters go through one scan of the group, as the parts of a vector. Launch 256 invocations a tile.

#include "tile.glsl"

#define SCANNED uvec4
#define COMBINE combine
#define IDENTITY uvec4(identity())
#include "../common/group_scan.glsl"

layout(binding = 1) readonly buffer Carries { uint carries[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(binding = 2) writeonly buffer TargetVectors { uvec4 target_vectors[]; };
layout(push_constant) uniform Arguments { uint count, first_tile, inclusive; };

void main() {
    uvec4 v[4], own, totals;
    load_tile(v, count);
    uint tile = first_tile + gl_WorkGroupID.x, carry = identity();
    if (tile > 0u) carry = carries[tile - 1u];
    [[unroll]] for (int i = 0; i < 4; i++) {
        [[unroll]] for (int j = 1; j < 4; j++) v[i][j] = combine(v[i][j - 1], v[i][j]);
        own[i] = v[i].w;
    }
    uvec4 before = group_scan(own, totals);
    [[unroll]] for (int i = 0; i < 4; i++) {
        v[i] = combine(uvec4(combine(carry, before[i])), inclusive != 0u ? v[i] : uvec4(identity(), v[i].xyz));
        carry = combine(carry, totals[i]);
    }
    if (is_whole_tile(count)) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) target_vectors[vector_of(i)] = v[i];
    } else {
        [[unroll]] for (uint i = 0u; i < 16u; i++) {
            uint at = 4u * vector_of(i / 4u) + i % 4u;
            if (at < count) target[at] = v[i / 4u][i % 4u];
        }
    }
}
