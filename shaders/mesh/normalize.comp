#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Scales samples of 32 bits so that the least is 0 and the greatest 1. Launch an invocation a sample.

layout(local_size_x = 256) in;

#include "samples.glsl"
#include "scale.glsl"

layout(binding = 1) readonly buffer Least { uint least; };
layout(binding = 2) readonly buffer Greatest { uint greatest; };
layout(binding = 3) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Arguments { uint count; };

// Exact for integers. Floats are scaled, so that their differences neither overflow nor are taken for 0.
float above_least(uint word) {
    int exponent = max(exponent_of(uintBitsToFloat(least)), exponent_of(uintBitsToFloat(greatest)));
    precise float difference = scaled(uintBitsToFloat(word), -exponent) - scaled(uintBitsToFloat(least), -exponent);
    return FORMAT == 0u ? difference : float(word - least);
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uint word = volume[i];
    float above = above_least(word), span = above_least(greatest), share = span > 0.0 ? min(above / span, 1.0) : 0.0;
    target[i] = is_missing(unpack(word, 0u)) ? uintBitsToFloat(word) : word == greatest && span > 0.0 ? 1.0 : share;
}
