#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Lays the points out in the order of the curve. Launch an invocation for each place of each leaf that has a point.

layout(local_size_x = 256) in;

#include "points.glsl"
#include "tree.glsl"

layout(binding = 1) readonly buffer Order { uint order[]; };
layout(binding = 2) writeonly buffer Sorted { uvec4 sorted[]; };
layout(binding = 3) writeonly buffer Remainders { uvec4 remainders[]; };  // only of points from float64
layout(push_constant) uniform Arguments { uint count, axes, width; };

void main() {
    uint place = gl_GlobalInvocationID.x;
    if (place >= (count + LEAF - 1u) / LEAF * LEAF) return;
    uint index = order[min(place, count - 1u)];
    vec3 p = coordinates(index * width, axes);
    bool is_point = place < count && is_finite(p);
    uvec4 nothing = uvec4(0u, 0u, 0u, NONE);
    sorted[place] = is_point ? uvec4(floatBitsToUint(p), index) : nothing;
    if (width > axes) {
        remainders[place] = is_point ? uvec4(floatBitsToUint(coordinates(index * width + axes, axes)), index) : nothing;
    }
}
