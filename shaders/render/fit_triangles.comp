#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Lays the triangles out in the order of the leaves, and gives each its box as the bottom row of a pyramid
// (primitives/tree_boxes). Launch an invocation for each box of that row.

layout(local_size_x = 256) in;

#include "corners.glsl"

layout(binding = 2) readonly buffer Order { uint order[]; };
layout(binding = 3) readonly buffer Materials { uint materials[]; };  // for each face, or none
layout(binding = 4) writeonly buffer Triangles { uvec4 triangles[]; };
layout(binding = 5) writeonly buffer Pyramid { uvec4 pyramid[]; };
layout(push_constant) uniform Arguments { uint count, face_count, vertex_count, material_count, first, row; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= row) return;
    vec3 low = vec3(LARGEST), high = vec3(-LARGEST);
    if (i < count) {
        uint face = order[i], material = 0u, at = 3u * (first + i);
        if (face < material_count) material = materials[face];
        vec3 a, b, c;
        if (load_corners(face, face_count, vertex_count, a, b, c)) {
            low = min(min(a, b), c), high = max(max(a, b), c);
        } else {
            a = b = c = vec3(0.0);  // which no ray hits
        }
        triangles[at] = uvec4(floatBitsToUint(a), face);
        triangles[at + 1u] = uvec4(floatBitsToUint(b), material);
        triangles[at + 2u] = uvec4(floatBitsToUint(c), 0u);
    }
    pyramid[2u * (row + i)] = uvec4(floatBitsToUint(low), 0u);
    pyramid[2u * (row + i) + 1u] = uvec4(floatBitsToUint(high), 0u);
}
