#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The nearest triangle along each ray. Rays that form an image of `columns` go in tiles of 8 by 8, so that those
// which run in step lie side by side; others are launched as an image of 8 columns. Launch whole tiles in one row.

#include "cut.glsl"
#include "intersect.glsl"

void main() {
    uint tiles = (columns + (TILE - 1u)) / TILE, tile = gl_WorkGroupID.x;
    uvec2 place = TILE * uvec2(tile % tiles, tile / tiles) + place_in_tile();
    uint i = place.y * columns + place.x;
    if (place.x >= columns || i >= count) return;
    Query query = query_of(i);
    Hit hit = nothing_within(query.far);
    trace(query.root, query.origin, query.ray, query.near, false, hit);
    answer(i, query, hit);
    if (was_cut()) distances[i] = CUT;
}
