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
    Shares shares;
    if (!load_face(gl_GlobalInvocationID.x / 3u, face, shares)) return;
    [[unroll]] for (int corner = 0; corner < 3; corner++) {
        uvec2 size = sizes[face[corner]];
        int to_unit = shares.exponent + EXPONENT_BIAS - int(size.x);  // which puts the largest share between 1 and 2
        float share = to_unit < -126 ? 0.0 : shares.normal[axis] * shares.weights[corner] * two_to(to_unit);
        atomicAdd(sums[3u * face[corner] + axis], int(roundEven(share * (536870912.0 / float(size.y)))));
    }
}
