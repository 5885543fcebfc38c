#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Counts points into the cells of one slab of a grid. A point on the grid's upper side counts in the last cell.
// Launch an invocation a point.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) buffer Counts { uint counts[]; };
layout(push_constant) uniform Arguments {
    vec3 low, high;    // the grid's corners
    vec3 scale, shift; // from `low` to cells; the shift is what rounding `low` left over
    uvec3 shape;
    uint count, first_plane, planes;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 p = ROW(vec3, points, i);
    if (!is_finite(p) || any(lessThan(p, low)) || any(greaterThan(p, high))) return;
    precise vec3 place = (p - low) * scale + shift;
    uvec3 cell = min(uvec3(max(place, 0.0)), shape - 1u) - uvec3(first_plane, 0u, 0u);
    if (cell.x < planes) atomicAdd(counts[(cell.x * shape.y + cell.y) * shape.z + cell.z], 1u);
}
