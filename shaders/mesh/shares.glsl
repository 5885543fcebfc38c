// What each triangle adds to the normals of its vertices.
//
// The sums are integers, since float atomics are neither portable nor the same from run to run. So that a vertex among
// tiny triangles is as exact as one among large, each has a unit of its own, from its largest share and its number of
// shares. `sizes` holds those two for each vertex, and begins as 0.

layout(local_size_x = 192) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(constant_id = 0) const bool BY_ANGLE = false;  // or else by area

layout(binding = 0) readonly buffer Vertices { float vertices[]; };
layout(binding = 1) readonly buffer Faces { uint faces[]; };
layout(push_constant) uniform Arguments { uint vertex_count, face_count; };

// False for a triangle with no area, or with a vertex that does not exist or is not finite.
bool load_face(uint number, out uvec3 face, out vec3 normal, out vec3 weights) {
    face = ROW(uvec3, faces, min(number, face_count - 1u));
    uvec3 safe = min(face, vertex_count - 1u);
    vec3 a = ROW(vec3, vertices, safe.x), b = ROW(vec3, vertices, safe.y), c = ROW(vec3, vertices, safe.z);
    normal = cross(b - a, c - a);
    weights = vec3(1.0);
    bool counts = number < face_count && safe == face && a != b && b != c && c != a && is_finite(normal)
        && normal != vec3(0.0);
    if (BY_ANGLE && counts) {
        vec3 unit = direction(normal, vec3(0.0));
        weights = atan(vec3(dot(unit, normal)), vec3(dot(b - a, c - a), dot(c - b, a - b), dot(a - c, b - c)));
        normal = unit;
    }
    return counts;
}
