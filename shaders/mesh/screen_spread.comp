#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Spreads each point's amount over the nodes in a ball round it. Nodes are `stride` cells apart, and hold two words.
//
// The weighted amounts and the weights are added to nodes that begin as 0, as integers so that every run gives the
// same bits. With `lifts`, the nodes instead hold floats, and each point with an amount raises them to at least that.
// Launch PARTS invocations a point.

layout(local_size_x = 128) in;

#include "../common/rows.glsl"
#include "discs.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };  // in cells
layout(binding = 1) readonly buffer Discs { Disc discs[]; };
layout(binding = 2) readonly buffer Amounts { float amounts[]; };
layout(binding = 3) buffer Words { int words[]; };
layout(push_constant) uniform Arguments {
    ivec3 nodes;
    float stride;
    float unit;  // the integer for the weight of one sheet of surface
    uint count, lifts;
};

const uint PARTS = 4u;
const float NARROWEST = 1.25, WIDEST = 10.0;  // of the ball's radius, in nodes; the latter bounds the loops

void main() {
    uint i = gl_GlobalInvocationID.x / PARTS;
    if (i >= count) return;
    float amount = amounts[i];
    if (lifts != 0u && amount <= 0.0) return;
    vec3 p = ROW(vec3, points, i) / stride;
    float reach = max(discs[i].radius / stride, NARROWEST);
    // A lift keeps closer to its point, since no mean softens it.
    float radius = min(lifts != 0u ? max(0.6 * reach, NARROWEST) : reach, WIDEST);
    // Over a plane through the ball's centre, the nearness squared integrates to pi / 3 times its radius squared.
    float weight = unit * discs[i].area / (1.0471976 * reach * reach * stride * stride);
    ivec3 low = max(ivec3(ceil(p - radius)), 0), high = min(ivec3(floor(p + radius)), nodes - 1);
    for (int z = low.z + int(gl_GlobalInvocationID.x % PARTS); z <= high.z; z += int(PARTS)) {
        for (int x = low.x; x <= high.x; x++) {
            for (int y = low.y; y <= high.y; y++) {
                vec3 d = (vec3(x, y, z) - p) / radius;
                float nearness = 1.0 - dot(d, d);
                int at = 2 * ((x * nodes.y + y) * nodes.z + z);
                if (nearness > 0.0 && lifts != 0u) {
                    // A float above 0 is ordered among all floats as its bits are among ints.
                    atomicMax(words[at], floatBitsToInt(amount * min(2.0 * nearness, 1.0)));
                } else if (nearness > 0.0) {
                    atomicAdd(words[at], int(nearness * nearness * weight * amount));
                    atomicAdd(words[at + 1], int(nearness * nearness * weight));
                }
            }
        }
    }
}
