#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// A grid of integers as complex numbers, for the Fourier transform. Launch an invocation a sample.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Integers { int integers[]; };
layout(binding = 1) writeonly buffer Grid { vec2 grid[]; };
layout(push_constant) uniform Arguments {
    uint count;
    float scale;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) grid[i] = vec2(scale * float(integers[i]), 0.0);
}
