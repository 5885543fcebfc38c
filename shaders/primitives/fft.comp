#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// A pass of fft.glsl in which an invocation has a whole set in its registers. Launch an invocation a set.

layout(local_size_x = 128) in;

#include "fft.glsl"

layout(constant_id = 0) const uint RADIX = 16u;  // 2 to 16

void main() {
    if (gl_GlobalInvocationID.x >= set_count(RADIX)) return;
    Set set = set_of(gl_GlobalInvocationID.x, RADIX);
    vec2 v[16];
    [[unroll]] for (uint i = 0u; i < RADIX; i++) v[i] = source[set.from + i * (length / RADIX) * inner] * before;
    note_sizes(v, RADIX);
    if (done > 1u) {
        [[unroll]] for (uint i = 1u; i < RADIX; i++) v[i] = times(v[i], root(i * set.turn));
    }
    transform(v, RADIX);
    [[unroll]] for (uint i = 0u; i < RADIX; i++) target[set.to + i * done * inner] = v[i] * after;
}
