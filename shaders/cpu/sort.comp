#version 450
#extension GL_GOOGLE_include_directive : require

// primitives/sort.comp for a CPU driver: each key in turn takes its digit's next place. Launch an invocation a tile.

#include "sort_tile.glsl"

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) readonly buffer Values { uint values[]; };
layout(binding = 2) readonly buffer Ends { uint ends[]; };
layout(binding = 3) writeonly buffer SortedKeys { uint sorted_keys[]; };
layout(binding = 4) writeonly buffer SortedValues { uint sorted_values[]; };

void main() {
    uint tile = gl_GlobalInvocationID.x, places[256];
    if (tile >= tiles()) return;
    for (uint digit = 0u; digit < 256u; digit++) {
        uint entry = digit * tiles() + tile;
        places[digit] = entry == 0u ? 0u : ends[entry - 1u];
    }
    for (uint at = tile * TILE; at < min(tile * TILE + TILE, count); at++) {
        uint key = keys[at], place = places[digit_of(key)]++;
        sorted_keys[place] = key;
        if (carrying != 0u) sorted_values[place] = carrying == 1u ? values[at] : at;
    }
}
