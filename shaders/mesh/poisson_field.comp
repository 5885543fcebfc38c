#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The real part of a grid, plus a correction from a coarser one. The border is held at or below `level`, so that a
// surface at that level is closed. Launch an invocation a sample.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Grid { vec2 grid[]; };
layout(binding = 1) readonly buffer Sampled { vec2 sampled[]; };  // the correction, at `nodes`
layout(binding = 2) writeonly buffer Field { float field[]; };
layout(push_constant) uniform Arguments {
    uvec3 shape;
    float level;
    ivec3 nodes;
    float stride;
};

#include "interpolate.glsl"

void main() {
    uint i = gl_GlobalInvocationID.x;
    uvec3 at = uvec3(i / shape.z / shape.y, i / shape.z % shape.y, i % shape.z);
    if (at.x >= shape.x) return;
    float value = grid[i].x + interpolate(vec3(at), nodes, stride);
    bool is_border = any(equal(at, uvec3(0u))) || any(equal(at, shape - 1u));
    field[i] = is_border ? level - abs(value - level) : value;
}
