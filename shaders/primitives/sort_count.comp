#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Counts each digit in a chunk of tiles. A tile's row of `counts` runs from the chunk's first tile to its own end, and
// the chunk's row of `totals` is its last. Launch 256 invocations a chunk.

layout(local_size_x = 256) in;

layout(constant_id = 2) const uint TILE = 3840u;  // a multiple of 256
const uint EACH = TILE / 256u;

#include "sort_tile.glsl"

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Counts { uint counts[]; };
layout(binding = 2) writeonly buffer Totals { uint totals[]; };

shared uint bins[256];

uint striped(uint i) { return i * 256u + gl_LocalInvocationIndex; }

void main() {
    uint lane = gl_LocalInvocationIndex, end = min((gl_WorkGroupID.x + 1u) * chunk_tiles(), tiles()), own[EACH];
    bins[lane] = 0u;
    [[dont_unroll]] for (uint tile = gl_WorkGroupID.x * chunk_tiles(); tile < end; tile++) {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = keys[min(tile * TILE + striped(i), count - 1u)];
        barrier();
        [[unroll]] for (uint i = 0u; i < EACH; i++) {
            if (tile * TILE + striped(i) < count) atomicAdd(bins[digit_of(own[i])], 1u);
        }
        barrier();
        counts[striped(tile)] = bins[lane];
    }
    totals[striped(gl_WorkGroupID.x)] = bins[lane];
}
