#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Vertex normals, pass 1: each vertex's largest share and number of shares. Launch three invocations a triangle.

#include "shares.glsl"

layout(binding = 2) buffer Sizes { uint sizes[]; };

void main() {
    uint corner = gl_GlobalInvocationID.x % 3u;
    uvec3 face;
    Shares shares;
    if (!load_face(gl_GlobalInvocationID.x / 3u, face, shares)) return;
    int exponent = max(exponent_of(largest(shares.normal) * shares.weights[corner]), -126) + shares.exponent;
    atomicMax(sizes[2u * face[corner]], uint(exponent + EXPONENT_BIAS));
    atomicAdd(sizes[2u * face[corner] + 1u], 1u);
}
