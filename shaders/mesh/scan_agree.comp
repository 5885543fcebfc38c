#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One round in which points take on their neighbours' opinion of which side is outside.
//
// An opinion runs from -1 to 1, and is positive for the side of the point's normal. A neighbour counts for less the
// more it is tilted, and for nothing if it lies across a thin wall. Launch an invocation a point.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Patches { vec4 patches[]; };  // see scan_patches.comp
layout(binding = 2) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 3) readonly buffer Evidence { float evidence[]; };  // the opinions that the points came with
layout(binding = 4) readonly buffer Opinions { float opinions[]; };
layout(binding = 5) writeonly buffer Revised { float revised[]; };
layout(push_constant) uniform Arguments {
    uint count, k;
    float noise;  // the points' standard deviation off the surface
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 own = ROW(vec3, points, i), normal = patches[i].xyz;
    float sum = 0.0, tolerance = 3.0 * noise + 0.15 * patches[i].w;
    for (uint j = 1u; j < k; j++) {
        uint other = uint(neighbors[i * k + j]);
        vec3 theirs = patches[other].xyz, gap = ROW(vec3, points, other) - own, way = direction(gap, vec3(0.0));
        float likeness = dot(normal, theirs) - dot(way, normal) * dot(way, theirs);
        // On one smooth surface, the way between two points is square to the mean of their normals.
        float step = 0.5 * dot(gap, normal + sign(likeness) * theirs) / tolerance;
        sum += likeness * abs(likeness) * opinions[other] / (1.0 + step * step * step * step);
    }
    revised[i] = clamp(evidence[i] + 2.0 * sum / float(k), -1.0, 1.0);
}
