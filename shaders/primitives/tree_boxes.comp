#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Makes three levels of boxes. An invocation makes one node of the top one and its six descendants, from the eight
// boxes below them. Or, when `levels` is 0, it makes one leaf from its points.
//
// Launch (nodes, 1), or (nodes, 2) to do the same for the points' remainders.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "tree.glsl"

layout(binding = 0) readonly buffer Sorted { uvec4 sorted[]; };
layout(binding = 1) buffer Boxes { uvec4 boxes[]; };
layout(binding = 2) readonly buffer Remainders { uvec4 remainders[]; };
layout(binding = 3) buffer RemainderBoxes { uvec4 remainder_boxes[]; };
layout(push_constant) uniform Arguments {
    uint count;   // of points
    uint nodes;   // in the top level, which is also the number of its first
    uint levels;  // 0 to 3
};

struct Box { uvec3 low, high; uint least; };

Box joined(Box a, Box b) {
    return Box(lesser_floats(a.low, b.low), greater_floats(a.high, b.high), min(a.least, b.least));
}

bool is_for_remainders() { return gl_WorkGroupID.y == 1u; }

Box load(uint node) {
    uvec4 low = is_for_remainders() ? remainder_boxes[2u * node] : boxes[2u * node];
    uvec4 high = is_for_remainders() ? remainder_boxes[2u * node + 1u] : boxes[2u * node + 1u];
    return Box(low.xyz, high.xyz, low.w);
}

void store(uint node, Box box) {
    if (is_for_remainders()) {
        remainder_boxes[2u * node] = uvec4(box.low, box.least);
        remainder_boxes[2u * node + 1u] = uvec4(box.high, 0u);
    } else {
        boxes[2u * node] = uvec4(box.low, box.least);
        boxes[2u * node + 1u] = uvec4(box.high, 0u);
    }
}

void main() {
    uint i = gl_GlobalInvocationID.x, node = nodes + i;
    if (i >= nodes) return;
    if (levels == 0u) {
        Box box = Box(floatBitsToUint(vec3(LARGEST)), floatBitsToUint(vec3(-LARGEST)), NONE);
        if (i * LEAF < count) {
            [[unroll]] for (uint j = 0u; j < LEAF; j++) {
                uvec4 point = is_for_remainders() ? remainders[i * LEAF + j] : sorted[i * LEAF + j];
                if (point.w != NONE) box = joined(box, Box(point.xyz, point.xyz, point.w));
            }
        }
        store(node, box);
        return;
    }
    Box row[8];
    [[unroll]] for (uint j = 0u; j < 8u; j++) row[j] = load((node << levels) + (j & (1u << levels) - 1u));
    [[unroll]] for (uint up = 1u; up <= 3u; up++) {
        [[unroll]] for (uint j = 0u; j < 8u >> up; j++) {
            row[j] = joined(row[2u * j], row[2u * j + 1u]);
            if (j < (1u << levels) >> up) store((node << (levels - up)) + j, row[j]);
        }
    }
}
