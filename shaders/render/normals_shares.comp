#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Normals that keep creases, pass 1: each corner's share, which is its triangle's normal times its area and its angle
// there. So a large face stays flat beside a narrow chamfer, however it is cut into triangles. Corners are in the order
// of their vertices. Launch an invocation a corner.

layout(local_size_x = 256) in;

#include "corners.glsl"

layout(binding = 2) readonly buffer Order { uint order[]; };
layout(binding = 3) writeonly buffer Shares { uvec4 shares[]; };  // each ends in its vertex
layout(push_constant) uniform Arguments { uint face_count, vertex_count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= 3u * face_count) return;
    uint corner = order[i], turn = corner % 3u;
    vec3 a, b, c, share = vec3(0.0);
    if (load_corners(corner / 3u, face_count, vertex_count, a, b, c)) {
        vec3 normal = cross(b - a, c - a);
        float cosine = turn == 0u ? dot(b - a, c - a) : turn == 1u ? dot(c - b, a - b) : dot(a - c, b - c);
        float sine = dot(direction(normal, vec3(0.0)), normal);
        if (sine > 0.0) share = normal * atan(sine, cosine);
    }
    shares[i] = uvec4(floatBitsToUint(share), faces[corner]);
}
