#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Marching cubes, pass 3: adds the slab's counts to the tally, and notes whether they still fit. Launch one invocation.

layout(local_size_x = 1) in;

#include "cubes.glsl"

layout(binding = 0) readonly buffer Edges { uvec4 edges[]; };
layout(binding = 1) readonly buffer Ends { uint ends[]; };
layout(binding = 2) buffer Tally { uint tally[]; };
layout(push_constant) uniform Arguments { uint points, end, groups, most_vertices, most_triangles; };

void main() {
    uint vertices = VERTICES_BEFORE(groups);
    if (end < points) vertices = VERTICES_BEFORE(end / 8192u) + vertices_below(edges[end / 32u], end % 32u);
    tally[FIRST_VERTEX] = tally[VERTICES];
    tally[FIRST_TRIANGLE] = tally[TRIANGLES];
    tally[VERTICES] += vertices;
    tally[TRIANGLES] += TRIANGLES_BEFORE(groups, groups);
    if (tally[VERTICES] > most_vertices || tally[TRIANGLES] > most_triangles) tally[OVERFLOW] = 1u;
}
