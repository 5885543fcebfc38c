#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The products of tall_product.glsl. A group has a tile of 128 by 64, and an invocation 8 by 8 of that, or 8 by 4 in
// float64. The next slices are loaded while the last are multiplied. Launch groups for (tiles, panels).
//
// build geo/tall_panel32
// build geo/tall_panel64: DOUBLE=1

#ifdef DOUBLE
#define THREADS 256
#else
#define THREADS 128
#endif

layout(local_size_x = THREADS) in;

#include "tall_product.glsl"

layout(binding = 0) buffer TallQuads { REAL4 tall_quads[]; };
layout(binding = 1) readonly buffer FactorQuads { REAL4 factor_quads[]; };

const uint QUADS = 256u / THREADS;  // of an invocation's columns, and of its loads from the tall matrix

shared REAL4 lefts[8 * 32], rights[8 * 16];

void main() {
    uint lane = gl_LocalInvocationIndex, top = gl_WorkGroupID.x * (TILE / 4u), panel = first_panel + gl_WorkGroupID.y;
    if (is_lower != 0u && top + 32u <= 16u * panel) return;
    uint pitch = stride / 4u, factor_pitch = factor_stride / 4u;
    uint left_at = (first_column + lane / 32u) * pitch + top + lane % 32u;
    uint right_at = factor_start / 4u + 16u * gl_WorkGroupID.y + lane / 16u % 8u * factor_pitch + lane % 16u;
    REAL4 sums[4u * QUADS][2], next_lefts[QUADS], next_right = factor_quads[right_at];
    [[unroll]] for (uint i = 0u; i < 8u * QUADS; i++) sums[i / 2u][i % 2u] = REAL4(0.0);
    [[unroll]] for (uint i = 0u; i < QUADS; i++) next_lefts[i] = tall_quads[left_at + 4u * i * pitch];
    [[dont_unroll]] for (uint done = 0u; done < depth; done += 8u) {
        barrier();
        [[unroll]] for (uint i = 0u; i < QUADS; i++) lefts[lane + 128u * i] = next_lefts[i];
        if (lane < 128u) rights[lane] = next_right;
        uint ahead = min(done + 8u, depth - 8u);
        [[unroll]] for (uint i = 0u; i < QUADS; i++) next_lefts[i] = tall_quads[left_at + (ahead + 4u * i) * pitch];
        next_right = factor_quads[right_at + ahead * factor_pitch];
        barrier();
        [[unroll]] for (uint slice = 0u; slice < 8u; slice++) {
            REAL4 upper = lefts[slice * 32u + lane % 16u], lower = lefts[slice * 32u + lane % 16u + 16u];
            [[unroll]] for (uint quad = 0u; quad < QUADS; quad++) {
                REAL4 right = rights[slice * 16u + lane / 16u * QUADS + quad];
                [[unroll]] for (uint j = 0u; j < 4u; j++) {
                    sums[4u * quad + j][0] += upper * right[j];
                    sums[4u * quad + j][1] += lower * right[j];
                }
            }
        }
    }
    memoryBarrierBuffer();
    barrier();
    [[unroll]] for (uint i = 0u; i < 8u * QUADS; i++) {
        uint at = (PANEL * panel + lane / 16u * 4u * QUADS + i / 2u) * pitch + top + lane % 16u + 16u * (i % 2u);
        tall_quads[at] = is_scaling != 0u ? sums[i / 2u][i % 2u] : tall_quads[at] - sums[i / 2u][i % 2u];
    }
}
