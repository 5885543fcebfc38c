#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The disc that each point stands for, from its neighbours and their outward normals. Launch an invocation a point.
//
// Neighbours on the far side of a thin wall take none of the point's share of the surface. The disc is narrowed in
// the direction in which the normals turn, or else it would stick out from a rod or an edge, and smear it.

layout(local_size_x = 128) in;

#include "discs.glsl"

layout(binding = 0) readonly buffer Patches { vec4 patches[]; };  // see scan_patches.comp
layout(binding = 1) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 2) readonly buffer Opinions { float opinions[]; };  // see scan_agree.comp
layout(binding = 3) writeonly buffer Discs { Disc discs[]; };
layout(push_constant) uniform Arguments {
    float scale;  // from the patches' unit to cells
    uint count, k;
};

const float NARROWING = 4.0;  // which leaves a third of the width where the normals go all the way round

vec3 outwards(uint point) { return opinions[point] < 0.0 ? -patches[point].xyz : patches[point].xyz; }

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 normal = outwards(i);
    vec3 u = normalize(cross(normal, abs(normal.x) < 0.5 ? vec3(1, 0, 0) : vec3(0, 1, 0))), v = cross(normal, u);
    mat2 turning = mat2(0.0);
    float opposed = 0.0;
    for (uint j = 1u; j < k; j++) {
        vec3 theirs = outwards(uint(neighbors[i * k + j]));
        vec2 tilt = vec2(dot(theirs, u), dot(theirs, v));
        turning += outerProduct(tilt, tilt / float(k - 1u));
        opposed += smoothstep(0.6, 0.9, -dot(theirs, normal));
    }
    float reach = patches[i].w * scale, radius = 0.75 * reach;
    float sharers = max(float(k - 1u) - opposed, 0.4 * float(k));
    mat2 axes = radius * inverse(mat2(1.0) + NARROWING * turning);
    float area = abs(opinions[i]) * 3.14159265 * reach * reach / sharers;
    discs[i] = Disc(axes[0].x * u + axes[0].y * v, area, axes[1].x * u + axes[1].y * v, radius);
}
