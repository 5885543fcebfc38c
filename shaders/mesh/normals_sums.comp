#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Vertex normals, pass 2: adds each triangle's shares to `sums`, which begins as 0. A triangle has an invocation for
// each axis, so that neighbours' atomics share a cache line. Launch three invocations a triangle.

#include "shares.glsl"

layout(binding = 2) readonly buffer Sizes { uvec2 sizes[]; };
layout(binding = 3) buffer Sums { int sums[]; };

void main() {
    uint axis = gl_GlobalInvocationID.x % 3u;
    uvec3 face;
    vec3 normal, weights;
    if (!load_face(gl_GlobalInvocationID.x / 3u, face, normal, weights)) return;
    [[unroll]] for (int corner = 0; corner < 3; corner++) {
        uvec2 size = sizes[face[corner]];
        float share = normal[axis] * weights[corner] / max(uintBitsToFloat(size.x), 1e-37);
        atomicAdd(sums[3u * face[corner] + axis], int(roundEven(share * (1073741824.0 / float(size.y)))));
    }
}
