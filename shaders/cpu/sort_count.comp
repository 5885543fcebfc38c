#version 450
#extension GL_GOOGLE_include_directive : require

// primitives/sort_count.comp for a CPU driver. Launch an invocation a tile.

#include "sort_tile.glsl"

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Counts { uint counts[]; };

void main() {
    uint tile = gl_GlobalInvocationID.x, bins[256];
    if (tile >= tiles()) return;
    for (uint digit = 0u; digit < 256u; digit++) bins[digit] = 0u;
    for (uint at = tile * TILE; at < min(tile * TILE + TILE, count); at++) bins[digit_of(keys[at])]++;
    for (uint digit = 0u; digit < 256u; digit++) counts[digit * tiles() + tile] = bins[digit];
}
