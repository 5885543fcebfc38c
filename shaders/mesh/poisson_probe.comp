#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The real part of a grid at each point, interpolated from the eight samples round it. Launch an invocation a point.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };  // in cells
layout(binding = 1) readonly buffer Grid { vec2 grid[]; };
layout(binding = 2) writeonly buffer Values { float values[]; };
layout(push_constant) uniform Arguments {
    ivec3 shape;
    uint count;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 p = ROW(vec3, points, i);
    ivec3 low = clamp(ivec3(p), ivec3(0), shape - 2);
    float sum = 0.0;
    [[unroll]] for (int corner = 0; corner < 8; corner++) {
        ivec3 at = low + ivec3(corner / 4, corner / 2 % 2, corner % 2);
        vec3 weights = 1.0 - abs(p - vec3(at));
        sum += weights.x * weights.y * weights.z * grid[(at.x * shape.y + at.y) * shape.z + at.z].x;
    }
    values[i] = sum;
}
