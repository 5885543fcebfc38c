#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The distance from each point to the triangles round its `k` nearest vertices. Launch an invocation a point.
//
// The triangles of marching cubes are no larger than a cell, so the nearest one is all but always among these, and a
// vertex has few.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Nearest { uint nearest[]; };
layout(binding = 2) readonly buffer Vertices { float vertices[]; };
layout(binding = 3) readonly buffer Faces { uint faces[]; };
layout(binding = 4) readonly buffer Heads { uint heads[]; };  // see corner_lists.comp
layout(binding = 5) readonly buffer Links { uint links[]; };
layout(binding = 6) writeonly buffer Distances { float distances[]; };
layout(push_constant) uniform Arguments { uint count, k; };

// From a point to the edge that runs from the origin to `end`.
float to_edge(vec3 p, vec3 end) { return distance(p, end * clamp(dot(p, end) / max(dot(end, end), 1e-30), 0.0, 1.0)); }

float to_triangle(vec3 p, vec3 a, vec3 b, vec3 c) {
    vec3 normal = direction(cross(b - a, c - a), vec3(0.0));
    vec3 sides = normal * mat3(cross(b - a, p - a), cross(c - b, p - b), cross(a - c, p - c));
    if (all(greaterThan(sides, vec3(0.0)))) return abs(dot(p - a, normal));
    return min(min(to_edge(p - a, b - a), to_edge(p - b, c - b)), to_edge(p - c, a - c));
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 p = ROW(vec3, points, i);
    float least = LARGEST;
    for (uint j = 0u; j < k; j++) {
        for (uint link = heads[nearest[i * k + j]]; link != 0u; link = links[link - 1u]) {
            uvec3 face = ROW(uvec3, faces, (link - 1u) / 3u);
            vec3 a = ROW(vec3, vertices, face.x), b = ROW(vec3, vertices, face.y), c = ROW(vec3, vertices, face.z);
            least = min(least, to_triangle(p, a, b, c));
        }
    }
    distances[i] = least;
}
