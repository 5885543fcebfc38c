#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The mean of the `k` points that each row of `neighbors` names. Launch an invocation a row.

layout(local_size_x = 256) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 2) writeonly buffer Means { float means[]; };
layout(push_constant) uniform Arguments { uint count, k; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 first = ROW(vec3, points, uint(neighbors[i * k])), sum = vec3(0.0);
    for (uint j = 1u; j < k; j++) sum += ROW(vec3, points, uint(neighbors[i * k + j])) - first;
    vec3 mean = first + sum / float(k);
    SET_ROW(means, i, mean);
}
