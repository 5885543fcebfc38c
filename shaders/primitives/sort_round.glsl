// The buffers of a round of the sort. `counts` are sort_count.comp's, and `offsets` sort_offsets.comp's.

#include "sort_tile.glsl"

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) readonly buffer Values { uint values[]; };
layout(binding = 2) readonly buffer Counts { uint counts[]; };
layout(binding = 3) readonly buffer Offsets { uint offsets[]; };
layout(binding = 4) writeonly buffer SortedKeys { uint sorted_keys[]; };
layout(binding = 5) writeonly buffer SortedValues { uint sorted_values[]; };

const uint FEW = 16u;  // tiles, which need no offsets

// How many keys have a digit: in the tiles before this group's, and in all tiles but this group's.
uvec2 count_others(uint digit) {
    uint own = gl_WorkGroupID.x, chunk = own / chunk_tiles();
    uvec2 found = uvec2(0u);
    if (tiles() <= FEW) {
        for (uint i = 0u; i < tiles(); i++) found += uvec2(i < own, i != own) * counts[i * 256u + digit];
    } else {
        uint within = own == chunk * chunk_tiles() ? 0u : counts[(max(own, 1u) - 1u) * 256u + digit];
        uint whole = offsets[((tiles() - 1u) / chunk_tiles() + 1u) * 256u + digit];
        found = within + uvec2(offsets[chunk * 256u + digit], whole - counts[own * 256u + digit]);
    }
    return found;
}
