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
    uint is_top;  // then each triangle stands for an instance
};

// A ray's tests round both boxes and corners, and must never find a hit in a box that they miss.
const float MARGIN = 1.0 / 2097152.0;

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
    if (side == 0u) end = span.y + 1u; else start = span.y + 1u;
    for (uvec2 run = uvec2(start, end) + row; run.x < run.y; run = (run + uvec2(1u, 0u)) / 2u) {
        if (run.x % 2u == 1u) join(run.x);
        if (run.y % 2u == 1u) join(run.y - 1u);
    }
    uint link = first + span.y + side, place = min(start, count - 1u);  // a lone triangle's root has an empty side
    if (end <= start + 1u) link = is_top != 0u ? INSTANCE + order[place] : LEAF + first + place;
    vec3 middle = 0.5 * (low + high), reach = vec3(-LARGEST);
    if (low.x <= high.x) {
        reach = 0.5 * (high - low);
        reach += MARGIN * (abs(middle) + 4.0 * max(max(reach.x, reach.y), reach.z));
    }
    nodes[4u * (first + i) + 2u * side] = uvec4(floatBitsToUint(middle), link);
    nodes[4u * (first + i) + 2u * side + 1u] = uvec4(floatBitsToUint(reach), 0u);
}
