#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Marching cubes, pass 2: the edges that have a vertex, and how many vertices and triangles each word and group has.
//
// The slab makes the cells of the points from `first` to `end`, and numbers the vertices of one plane more, which are
// the next slab's first. Launch an invocation for each 32 points.

layout(local_size_x = 256) in;

#include "../common/group_scan.glsl"
#include "cubes.glsl"

layout(binding = 0) readonly buffer Signs { uint signs[]; };
layout(binding = 1) readonly buffer Table { uint table[]; };
layout(binding = 2) writeonly buffer Edges { uvec4 edges[]; };
layout(binding = 3) writeonly buffer Counts { uint counts[]; };
layout(binding = 4) buffer Tally { uint tally[]; };
layout(push_constant) uniform Arguments { SHAPE, first, end; };

#include "cells.glsl"

// Of 32 points, the edges that belong to at least one cell without NaN. Any other would have a vertex of no triangle.
uvec3 edges_in_use(int point) {
    uvec3 used = uvec3(0u);
    [[dont_unroll]] for (uint corner = 0u; corner < 7u; corner++) {
        int cell = point - int(steps_to(corner));
        uvec3 more = continuing(cell);
        used |= (more.x & more.y & more.z & clear_of_nan(cell)) * (~uvec3(corner) >> uvec3(2, 1, 0) & 1u);
    }
    return used;
}

void main() {
    int point = int(gl_GlobalInvocationID.x * 32u);
    uint corners[8], differing = load_corners(uint(point), corners), triangles = 0u, skipped = 0u;
    uvec3 crossed = uvec3(0u);
    bool has_nan = tally[HAS_NAN] != 0u;
    if (differing != 0u || has_nan) {
        uvec3 more = continuing(point);
        uint started = ~bits_below(int(first) - point);
        uint cells = more.x & more.y & more.z & started & bits_below(int(end) - point);
        crossed = (corners[0] ^ uvec3(corners[4], corners[2], corners[1])) & more;
        crossed &= started & bits_below(int(min(end + rows * columns, points)) - point);
        if (has_nan) {
            uint clear = clear_of_nan(point);
            skipped = uint(bitCount(cells & ~clear));
            cells &= clear;
            if (((crossed.x | crossed.y | crossed.z) & ~cells) != 0u) crossed &= edges_in_use(point);
        }
        triangles = total_of(count_triangles(corners, cells & differing));
    }
    ivec3 vertices = bitCount(crossed);
    uint total, before = group_scan(uint(vertices.x + vertices.y + vertices.z) | triangles << 16, total);
    edges[gl_GlobalInvocationID.x] = uvec4(crossed, before);
    if (gl_LocalInvocationIndex == 0u) {
        if (gl_WorkGroupID.x == 0u) counts[0] = 0u;
        counts[1u + gl_WorkGroupID.x] = total & 0xffffu;
        counts[1u + gl_NumWorkGroups.x + gl_WorkGroupID.x] = total >> 16;
    }
    if (skipped != 0u) atomicAdd(tally[SKIPPED], skipped);
}
