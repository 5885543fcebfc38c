#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Makes three levels of boxes. An invocation makes one node of the top one and its six descendants, from the eight
// boxes below them. Or, when `levels` is 0, it makes one leaf from its points.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "tree.glsl"

layout(binding = 0) readonly buffer Sorted { uvec4 sorted[]; };
layout(binding = 1) buffer Boxes { uvec4 boxes[]; };
layout(push_constant) uniform Arguments {
    uint count;   // of points
    uint nodes;   // in the top level, which is also the number of its first
    uint levels;  // 0 to 3
};

struct Box { vec3 low, high; uint least; };

Box joined(Box a, Box b) { return Box(min(a.low, b.low), max(a.high, b.high), min(a.least, b.least)); }

void store(uint node, Box box) {
    boxes[2u * node] = uvec4(floatBitsToUint(box.low), box.least);
    boxes[2u * node + 1u] = uvec4(floatBitsToUint(box.high), 0u);
}

void main() {
    uint i = gl_GlobalInvocationID.x, node = nodes + i;
    if (i >= nodes) return;
    if (levels == 0u) {
        Box box = Box(vec3(LARGEST), vec3(-LARGEST), NONE);
        if (i * LEAF < count) {
            [[unroll]] for (uint j = 0u; j < LEAF; j++) {
                uvec4 point = sorted[i * LEAF + j];
                if (point.w != NONE) {
                    box = joined(box, Box(uintBitsToFloat(point.xyz), uintBitsToFloat(point.xyz), point.w));
                }
            }
        }
        store(node, box);
        return;
    }
    Box row[8];
    [[unroll]] for (uint j = 0u; j < 8u; j++) {
        uint below = (node << levels) + (j & (1u << levels) - 1u);
        uvec4 low = boxes[2u * below];
        row[j] = Box(uintBitsToFloat(low.xyz), uintBitsToFloat(boxes[2u * below + 1u].xyz), low.w);
    }
    [[unroll]] for (uint up = 1u; up <= 3u; up++) {
        [[unroll]] for (uint j = 0u; j < 8u >> up; j++) {
            row[j] = joined(row[2u * j], row[2u * j + 1u]);
            if (j < (1u << levels) >> up) store((node << (levels - up)) + j, row[j]);
        }
    }
}
