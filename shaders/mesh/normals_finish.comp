#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Vertex normals, pass 3: turns each sum into a unit vector of floats, in place. Launch an invocation a vertex.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) buffer Sums { int sums[]; };
layout(push_constant) uniform Arguments { uint vertex_count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= vertex_count) return;
    ivec3 normal = floatBitsToInt(direction(ROW(vec3, sums, i), vec3(0.0)));
    SET_ROW(sums, i, normal);
}
