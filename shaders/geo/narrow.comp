#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Rounds doubles to floats. Launch an invocation a number.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { double source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) target[i] = float(source[i]);
}
