#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The distance to the nearest point, in one slab of a grid that begins filled with the greatest distance of interest.
//
// Each point lowers the samples in a window round it; the bits of floats that are not negative are ordered as they
// are. A point has an invocation for each column of its window, so that neighbours' atomics share a cache line.
// Sample (i, j, k) lies at (i, j, k) * spacing. Launch window.z invocations a point.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) buffer Field { uint field[]; };  // floats
layout(push_constant) uniform Arguments {
    vec3 spacing;
    float reach;  // in the points' unit
    ivec3 shape;  // of the slab
    float unit;   // the points', in the field's
    ivec3 window;
    uint count;
    int first_plane;
};

void main() {
    uint i = gl_GlobalInvocationID.x / uint(window.z);
    if (i >= count) return;
    vec3 p = ROW(vec3, points, i);
    if (!is_finite(p)) return;
    ivec3 corner = ivec3(clamp(ceil((p - reach) / spacing), -1e9, 1e9)) - ivec3(first_plane, 0, 0);
    ivec2 low = max(corner.xy, 0), high = min(corner.xy + window.xy, shape.xy);
    int z = corner.z + int(gl_GlobalInvocationID.x % uint(window.z));
    if (z < 0 || z >= shape.z) return;
    for (int x = low.x; x < high.x; x++) {
        for (int y = low.y; y < high.y; y++) {
            vec3 d = vec3(x + first_plane, y, z) * spacing - p;
            if (dot(d, d) < reach * reach) {
                atomicMin(field[(x * shape.y + y) * shape.z + z], floatBitsToUint(length(d) * unit));
            }
        }
    }
}
