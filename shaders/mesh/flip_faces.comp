#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Winds each triangle the other way. Launch an invocation a triangle.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Faces { uint faces[]; };
layout(binding = 1) writeonly buffer Flipped { uint flipped[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uvec3 face = ROW(uvec3, faces, i).xzy;
    SET_ROW(flipped, i, face);
}
