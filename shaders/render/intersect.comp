#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The nearest triangle along each ray. Rays that form an image of `columns` go in tiles of 8 by 8, so that those
// which run in step lie side by side; others are launched as an image of 8 columns. Launch whole tiles in one row.

layout(local_size_x = 64) in;

#include "../common/rows.glsl"
#include "trace.glsl"

layout(binding = 2) readonly buffer Origins { float origins[]; };
layout(binding = 3) readonly buffer Directions { float directions[]; };
layout(binding = 4) buffer Distances { uint distances[]; };  // floats: infinite on a miss, NaN if the search was cut
layout(binding = 5) buffer Faces { uint faces[]; };
layout(binding = 6) writeonly buffer Weights { vec2 weights[]; };
layout(push_constant) uniform Arguments {
    uint count, columns;
    uint origin_step, direction_step;  // 1, or 0 where all rays share one
    float near, far;
    uint first_face;  // above 0, the tree is over a later part of a mesh, and only a nearer hit is written
};

void main() {
    uint tiles = (columns + 7u) / 8u, tile = gl_WorkGroupID.x;
    uvec2 place = 8u * uvec2(tile % tiles, tile / tiles) + place_in_tile();
    uint i = place.y * columns + place.x;
    if (place.x >= columns || i >= count) return;
    vec3 origin = ROW(vec3, origins, i * origin_step), ray = ROW(vec3, directions, i * direction_step);
    uint exponent = floatBitsToUint(max(max(abs(ray.x), abs(ray.y)), abs(ray.z))) & INFINITE_BITS;
    bool is_ray = is_finite(origin) && is_finite(ray) && exponent != 0u;
    precise vec3 scaled = ray * uintBitsToFloat(INFINITE_BITS - exponent);  // exactly, to between 2 and 4
    ray = is_ray ? scaled : vec3(1.0);
    float size = length(ray);
    Hit hit = nothing_within(far / size);
    bool is_whole = trace(is_ray ? 0u : NONE, origin, ray, near / size, false, hit), is_hit = hit.place != NONE;
    uint distance = !is_whole ? NONE : is_hit ? floatBitsToUint(abs(hit.distance) * size) : INFINITE_BITS;
    if (first_face != 0u) {
        uint earlier = distances[i];
        if (is_whole && (earlier <= distance || earlier == NONE)) return;
    }
    distances[i] = distance;
    faces[i] = is_hit ? first_face + hit.face : NONE;
    weights[i] = hit.weights;
}
