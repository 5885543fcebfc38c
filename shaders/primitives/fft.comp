#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One pass of Stockham's Fourier transform along one axis of complex numbers laid out as (outer, length, inner).
//
// An invocation twiddles and transforms RADIX points in its registers. The passes' radices multiply to `length`, and
// `done` is the product of the earlier ones. The result comes out in order. Twiddles come from a table, since a
// device's sine is good only to 11 bits. The inverse is the transform between two conjugations, which `before` and
// `after` make. Launch an invocation for each RADIX points.

layout(local_size_x = 128) in;

#include "../common/fft16.glsl"

layout(constant_id = 0) const uint RADIX = 16u;  // 2 to 16

layout(binding = 0) readonly buffer Source { vec2 source[]; };
// exp(-2 pi i j / length) for j below 2048, and then for each multiple of 2048.
layout(binding = 1) readonly buffer Roots { vec2 roots[]; };
layout(binding = 2) writeonly buffer Target { vec2 target[]; };
layout(push_constant) uniform Arguments {
    vec2 before, after;  // the factors of the real and imaginary parts, as they are read and written
    uint outer, length, inner, done;
};

vec2 root(uint j) { return length <= 2048u ? roots[j] : times(roots[j % 2048u], roots[2048u + j / 2048u]); }

void main() {
    uint id = gl_GlobalInvocationID.x, stride = length / RADIX;
    uint column = id % inner, j = id / inner % stride, line = id / inner / stride;
    if (line >= outer) return;
    uint k = j % done, base = line * length * inner + column;
    vec2 v[16];
    [[unroll]] for (uint i = 0u; i < RADIX; i++) v[i] = source[base + (j + i * stride) * inner] * before;
    if (done > 1u) {
        [[unroll]] for (uint i = 1u; i < RADIX; i++) v[i] = times(v[i], root(i * k * (stride / done)));
    }
    if (RADIX == 16u) {
        fft16(v);
    } else {
        vec2 points[16] = v, turns[16];
        [[unroll]] for (uint i = 0u; i < RADIX; i++) turns[i] = root(i * stride);
        [[unroll]] for (uint i = 0u; i < RADIX; i++) {
            v[i] = points[0];
            [[unroll]] for (uint n = 1u; n < RADIX; n++) v[i] += times(points[n], turns[i * n % RADIX]);
        }
    }
    [[unroll]] for (uint i = 0u; i < RADIX; i++) target[base + ((j - k) * RADIX + k + i * done) * inner] = v[i] * after;
}
