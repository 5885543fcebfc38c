#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Correlation of an integer image in 64-bit fixed point, for taps so large that float32 sums could be off by more
// than one level. The numbers are pairs of 32-bit words, so no device needs int64 or float64. It is plain and slow:
// an invocation makes one run, straight from the source.
//
// Launch (runs across, rows).

layout(local_size_x = 64) in;

#include "pixels.glsl"

layout(constant_id = 5) const int FRACTION_BITS = 31;  // from 1 to 31

layout(binding = 2) readonly buffer Taps { uvec2 taps[]; };  // the low and the high word, in two's complement

void main() {
    int x = int(gl_GlobalInvocationID.x) * RUN, y = int(gl_GlobalInvocationID.y);
    if (x >= target_width * CHANNELS) return;

    float results[RUN];
    [[unroll]] for (int q = 0; q < QUADS; q++) {
        uvec4 low = uvec4(1u << (FRACTION_BITS - 1)), high = uvec4(0);  // a half, so that cutting off rounds
        for (int i = 0; i < taps_width; i++) {
            ivec4 columns = border_columns(x + 4 * q + (origin_x + i) * CHANNELS);
            for (int j = 0; j < taps_height; j++) {
                uvec4 elements = gather_quad(columns, y + origin_y + j), upper, lower, carry;
                uvec2 tap = taps[j * taps_width + i];
                umulExtended(elements, uvec4(tap.x), upper, lower);
                low = uaddCarry(low, lower, carry);
                high += upper + carry + elements * tap.y;
            }
        }
        [[unroll]] for (int i = 0; i < 4; i++) {
            bool negative = int(high[i]) < 0, huge = high[i] >> FRACTION_BITS != 0u;
            results[4 * q + i] = negative ? 0.0 : huge ? 65535.0 : float(straddle(low[i], high[i], uint(FRACTION_BITS)));
        }
    }
    store_run(results, x, y, false);
}
