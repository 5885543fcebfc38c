#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The real part of a grid at each point. Launch an invocation a point.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };  // in cells
layout(binding = 1) readonly buffer Sampled { vec2 sampled[]; };
layout(binding = 2) writeonly buffer Values { float values[]; };
layout(push_constant) uniform Arguments {
    ivec3 shape;
    float stride;
    uint count;
};

#include "interpolate.glsl"

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) values[i] = interpolate(ROW(vec3, points, i), shape, stride);
}
