#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The mean of the `k` rows of `values` that each row of `neighbors` names. Launch an invocation for each mean's column.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 2) writeonly buffer Means { float means[]; };
layout(push_constant) uniform Arguments { uint count, columns, k; };

void main() {
    uint i = gl_GlobalInvocationID.x / columns, column = gl_GlobalInvocationID.x % columns;
    if (i >= count) return;
    float first = values[uint(neighbors[i * k]) * columns + column], sum = 0.0;
    for (uint j = 1u; j < k; j++) sum += values[uint(neighbors[i * k + j]) * columns + column] - first;
    means[gl_GlobalInvocationID.x] = first + sum / float(k);
}
