// The camera's rays, and what the surface is like where a ray hit. A group works on 8 by 8 pixels.

// The group is one row, since lavapipe 22.3 goes wrong with rows that are shorter than its subgroups. Launch a
// group for each tile.
layout(local_size_x = 64) in;

#define INSTANCES
#include "../common/rows.glsl"
#include "trace.glsl"

layout(binding = 3) readonly buffer Faces { uint faces[]; };
layout(binding = 4) readonly buffer Normals { float normals[]; };

const float ROUNDING = 1.0 / 2097152.0;  // a few roundings of float32

uvec2 own_pixel() { return TILE * gl_WorkGroupID.xy + place_in_tile(); }

vec3 camera_ray(vec2 from_middle) {
    return normalize(record(AHEAD).xyz + from_middle.x * record(RIGHT).xyz + from_middle.y * record(DOWN).xyz);
}

struct Surface {
    vec3 point;
    vec3 face_normal, normal;  // both on the side that the ray came from
    float clearance;           // along the face's normal, past which rounding cannot put a point back behind it
    vec3 bulge;                // from the point to the curved surface that the normals suggest
    bool is_entering;
    uvec3 vertices;
    vec3 weights;
};

mat3 sizes_of(mat3 m) { return mat3(abs(m[0]), abs(m[1]), abs(m[2])); }

Surface surface_at(Hit hit, vec3 ray) {
    uint row = instance_row(hit.instance), shading = records[row + LOOK].w;
    uvec4 tree = records[row + TREE];
    mat3 to_model = rows_at(row + TO_MODEL), to_scene = rows_at(row + TO_SCENE);
    vec3 a = uintBitsToFloat(triangles[3u * hit.place].xyz), place = place_at(row);
    vec3 to_b = uintBitsToFloat(triangles[3u * hit.place + 1u].xyz) - a;
    vec3 to_c = uintBitsToFloat(triangles[3u * hit.place + 2u].xyz) - a;

    Surface s;
    s.weights = vec3(1.0 - hit.weights.x - hit.weights.y, hit.weights);
    s.vertices = ROW(uvec3, faces, tree.z + hit.face);
    precise vec3 from_a = hit.weights.x * to_b + hit.weights.y * to_c, own_point = a + from_a;
    s.point = own_point * to_scene + place;
    vec3 own_normal = direction(cross(to_b, to_c), -normalize(ray * to_model)), normal = to_model * own_normal;
    float stretch = 1.0 / length(normal);
    s.is_entering = dot(normal, ray) < 0.0;
    float side = s.is_entering ? 1.0 : -1.0;
    s.normal = s.face_normal = normal * (side * stretch);

    // The errors of the point, of a ray's way back into the model and of its test, each along the normal.
    // A triangle that is level along an axis is tested exactly there, however large it is.
    vec3 extents = abs(to_b) + abs(to_c), is_slanted = sign(extents);
    vec3 in_scene = abs(own_point) * sizes_of(to_scene) + abs(place);
    vec3 in_model = abs(a) + 2.0 * max(max(extents.x, extents.y), extents.z) * is_slanted;
    in_model += in_scene * sizes_of(to_model);
    float error = dot(in_scene, abs(s.face_normal)) + dot(in_model, abs(own_normal)) * stretch;
    s.clearance = ROUNDING * (error + hit.distance + length(s.point));

    s.bulge = vec3(0.0);
    if (shading != FLAT) {
        vec3 blend = vec3(0.0), bulge = vec3(0.0);
        [[unroll]] for (int corner = 0; corner < 3; corner++) {
            uint at = tree.w + (shading == SMOOTH ? s.vertices[corner] : 3u * hit.face + corner);
            vec3 n = ROW(vec3, normals, at);
            n = is_finite(n) ? direction(n, own_normal) : own_normal;
            n *= dot(n, own_normal) < 0.0 ? -side : side;
            vec3 from_corner = from_a - (corner == 0 ? vec3(0.0) : corner == 1 ? to_b : to_c);
            blend += s.weights[corner] * n;
            bulge -= s.weights[corner] * min(dot(from_corner, n), 0.0) * n;
        }
        s.normal = direction(to_model * blend, s.face_normal);
        s.bulge = 0.5 * bulge * to_scene;
    }
    return s;
}
