#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Bends a mesh with a travelling wave: the benchmark's deformation. Launch an invocation a vertex.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Rest { float rest[]; };
layout(binding = 1) writeonly buffer Vertices { float vertices[]; };
layout(push_constant) uniform Arguments { uint count; float phase; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 p = ROW(vec3, rest, i), turn = 2.0 * fract(0.25 * p.yzx + phase) - 1.0;
    p += 0.4 * turn * (1.0 - abs(turn));  // parabolas, since sin is too coarse on some devices to be checked
    SET_ROW(vertices, i, p);
}
