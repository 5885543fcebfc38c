#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Moves points by a 4 by 4 matrix, after taking `anchor` from them. Launch an invocation a point.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) writeonly buffer Moved { float moved[]; };
layout(push_constant) uniform Arguments {
    mat4 matrix;
    vec3 anchor;
    uint count;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    precise vec3 near = ROW(vec3, points, i) - anchor;
    vec4 q = matrix * vec4(near, 1.0);
    vec3 p = q.w == 1.0 ? q.xyz : q.xyz / q.w;
    SET_ROW(moved, i, p);
}
