// What each triangle adds to the normals of its vertices.
//
// The sums are integers, since float atomics are neither portable nor the same from run to run. So that a vertex among
// tiny triangles is as exact as one among large, each has a unit of its own, from its largest share and its number of
// shares. `sizes` holds that share's exponent, plus EXPONENT_BIAS, and that number for each vertex, and begins as 0.

layout(local_size_x = 192) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"
#include "scale.glsl"

layout(constant_id = 0) const bool BY_ANGLE = false;  // or else by area

layout(binding = 0) readonly buffer Vertices { float vertices[]; };
layout(binding = 1) readonly buffer Faces { uint faces[]; };
layout(push_constant) uniform Arguments { uint vertex_count, face_count; };

const int EXPONENT_BIAS = 1000;

// A triangle's share of the normal at its corner c is `normal * weights[c] * 2^exponent`.
struct Shares { vec3 normal, weights; int exponent; };

float largest(vec3 v) { return max(max(abs(v.x), abs(v.y)), abs(v.z)); }

// The edges of a triangle whose area may lie beyond float32's range, scaled to about 1. Gives the scale's exponent.
int scale_edges(vec3 a, vec3 b, vec3 c, out mat3 edges) {
    precise vec3 to_b = 0.25 * b - 0.25 * a, to_c = 0.25 * c - 0.25 * a;  // whose difference cannot overflow
    bool is_faint = max(largest(to_b), largest(to_c)) < two_to(-52);
    if (is_faint) {
        to_b = magnified_difference(floatBitsToUint(b), floatBitsToUint(a));
        to_c = magnified_difference(floatBitsToUint(c), floatBitsToUint(a));
    }
    int exponent = clamp(int(floatBitsToUint(max(largest(to_b), largest(to_c))) >> 23) - 127, -126, 126);
    edges = mat3(to_b, to_c - to_b, -to_c) * two_to(-exponent);
    return exponent + (is_faint ? -100 : 2);
}

// False for a triangle with no area, or with a vertex that does not exist or is not finite.
bool load_face(uint number, out uvec3 face, out Shares shares) {
    face = ROW(uvec3, faces, min(number, face_count - 1u));
    uvec3 safe = min(face, vertex_count - 1u);
    vec3 a = ROW(vec3, vertices, safe.x), b = ROW(vec3, vertices, safe.y), c = ROW(vec3, vertices, safe.z);
    mat3 edges = mat3(b - a, c - b, a - c);
    shares = Shares(cross(edges[2], edges[0]), vec3(1.0), 0);
    if (!is_finite(shares.normal) || largest(shares.normal) < 1e-20 || largest(shares.normal) > 1e20) {
        shares.exponent = 2 * scale_edges(a, b, c, edges);
        shares.normal = cross(edges[2], edges[0]);
    }
    bool counts = number < face_count && safe == face && is_finite(a) && edges[0] != vec3(0.0) && edges[1] != vec3(0.0)
        && edges[2] != vec3(0.0) && is_finite(shares.normal) && largest(shares.normal) > 1e-36;
    if (BY_ANGLE && counts) {
        vec3 unit = direction(shares.normal, vec3(0.0));
        vec3 cosines = -vec3(dot(edges[2], edges[0]), dot(edges[0], edges[1]), dot(edges[1], edges[2]));
        shares = Shares(unit, atan(vec3(dot(unit, shares.normal)), cosines), 0);
    }
    return counts;
}
