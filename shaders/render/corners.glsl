// The mesh that a tree is built over.

#include "../common/floats.glsl"
#include "../common/rows.glsl"
#include "scale.glsl"

layout(binding = 0) readonly buffer Vertices { float vertices[]; };
layout(binding = 1) readonly buffer Faces { uint faces[]; };

// A corner of the box round the vertices, from the words of mesh/bounds.
vec3 box_corner(uvec3 words) { return vec3(from_ordered(words.x), from_ordered(words.y), from_ordered(words.z)); }

// False for a face that does not exist, or with a vertex that does not or is not finite.
bool load_corners(uint number, uint face_count, uint vertex_count, out vec3 a, out vec3 b, out vec3 c) {
    a = b = c = vec3(0.0);
    if (number >= face_count) return false;
    uvec3 face = ROW(uvec3, faces, number);
    if (max(max(face.x, face.y), face.z) >= vertex_count) return false;
    a = ROW(vec3, vertices, face.x), b = ROW(vec3, vertices, face.y), c = ROW(vec3, vertices, face.z);
    return is_finite(a) && is_finite(b) && is_finite(c);
}
