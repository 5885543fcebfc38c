#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Writes the nodes. A child's triangles are one run, whose box comes from a few boxes of the pyramid, so no node waits
// for another. Launch two invocations a node, one for each child.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "hierarchy.glsl"

layout(binding = 0) readonly buffer Spans { uvec2 spans[]; };
layout(binding = 1) readonly buffer Pyramid { uvec4 pyramid[]; };
layout(binding = 2) readonly buffer Order { uint order[]; };
layout(binding = 3) writeonly buffer Nodes { uvec4 nodes[]; };
layout(push_constant) uniform Arguments {
    uint count, first, row;
    uint leaf_size;  // the most triangles in a leaf, up to 4; or 0 where each stands for an instance
};

vec3 low = vec3(LARGEST), high = vec3(-LARGEST);

void join(uint box) {
    low = min(low, uintBitsToFloat(pyramid[2u * box].xyz));
    high = max(high, uintBitsToFloat(pyramid[2u * box + 1u].xyz));
}

void main() {
    uint i = gl_GlobalInvocationID.x / 2u, side = gl_GlobalInvocationID.x % 2u;
    if (i >= max(count - 1u, 1u)) return;
    uvec2 span = spans[i];
    uint start = min(i, span.x), end = max(i, span.x) + 1u;
    if (i != 0u && end - start <= leaf_size) return;  // its parent links to its triangles
    if (side == 0u) end = span.y + 1u; else start = span.y + 1u;
    for (uvec2 run = uvec2(start, end) + row; run.x < run.y; run = (run + uvec2(1u, 0u)) / 2u) {
        if (run.x % 2u == 1u) join(run.x);
        if (run.y % 2u == 1u) join(run.y - 1u);
    }
    uint size = max(end - start, 1u), link = first + span.y + side;
    start = min(start, count - 1u);
    if (size <= leaf_size) link = LEAF + (size - 1u) * COUNT_STEP + first + start;
    else if (size == 1u) link = INSTANCE + order[start];
    if (low.x > high.x) high = low;  // nothing is in it: a point that is out of reach
    nodes[4u * (first + i) + 2u * side] = uvec4(floatBitsToUint(low), link);
    nodes[4u * (first + i) + 2u * side + 1u] = uvec4(floatBitsToUint(high), 0u);
}
