#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Marks where each run of equal keys begins, with its own place. A running maximum then gives every point its run.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Starts { uint starts[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) starts[i] = keys[i] != keys[max(i, 1u) - 1u] ? i : 0u;
}
