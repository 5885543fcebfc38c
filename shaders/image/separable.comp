#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Correlation with the outer product of a column of taps and a row, such as a Gaussian. See band.glsl.
//
// Launch (tiles across * THREADS, bands down), a tile being RUNS * RUN elements wide.

#include "band.glsl"
#include "unusual.glsl"

layout(constant_id = 7) const int HEIGHT = 0;  // taps_height, which unrolls the loops over taps; or 0 for any

layout(binding = 2) readonly buffer Taps { float taps[]; };  // the column, then the row, padded to whole quads
layout(binding = 2) readonly buffer TapQuads { vec4 tap_quads[]; };

const int PITCH = THREADS + 1;
const int SPAN = WIDTH < 16 ? WIDTH : 16;  // taps of the row that one window in registers serves
const int WINDOW_QUADS = QUADS + ((SPAN - 1) * CHANNELS + 3) / 4;

shared vec4 band[BAND * PITCH];

int height() { return HEIGHT > 0 ? HEIGHT : taps_height; }

float tap_at(int k) { return HEIGHT > 0 ? tap_quads[k / 4][k % 4] : taps[k]; }

// Two bands' worth of rows slide down through registers. Each new band brings BAND more taps within reach.
void slide(int y, int top, inout vec4 rows[2 * BAND], inout uvec4 words[BAND], inout vec4 sums[BAND]) {
    [[unroll]] for (int r = 0; r < BAND; r++) {
        if (SOURCE_BITS == 32) watch(words[r]);
        rows[r] = rows[BAND + r];
        rows[BAND + r] = to_float(unpack_quad(words[r]));
    }
    if (top + 1 < height()) fetch_column(y + top + BAND, words);  // for the next turn, while this one computes
    [[unroll]] for (int i = 1; i <= BAND; i++) {
        int k = top - BAND + i;
        if (uint(k) < uint(height())) {
            float tap = tap_at(k);
            [[unroll]] for (int r = 0; r < BAND; r++) sums[r] += tap * rows[i + r];
        }
    }
}

void filter_column(int y) {
    vec4 rows[2 * BAND], sums[BAND];
    [[unroll]] for (int r = 0; r < BAND; r++) rows[BAND + r] = sums[r] = vec4(0.0);
    uvec4 words[BAND];
    [[unroll]] for (int r = 0; r < BAND; r++) words[r] = uvec4(0);
    const int FIRST = -BAND, MORE = BAND - 1;
    if (HEIGHT > 0) [[unroll]] for (int top = FIRST; top < HEIGHT + MORE; top += BAND) slide(y, top, rows, words, sums);
    else [[dont_unroll]] for (int top = FIRST; top < taps_height + MORE; top += BAND) slide(y, top, rows, words, sums);
    [[unroll]] for (int r = 0; r < BAND; r++) band[r * PITCH + int(gl_LocalInvocationID.x)] = sums[r];
}

// Add `count` of the row's taps, from tap `first` on, to the run that starts at a quad of the band.
void add_span(inout float sums[RUN], int start, int first, const int count) {
    float window[4 * WINDOW_QUADS];
    [[unroll]] for (int q = 0; q < WINDOW_QUADS; q++) {
        vec4 quad = 4 * q < RUN + (count - 1) * CHANNELS ? band[start + first / 4 * CHANNELS + q] : vec4(0.0);
        [[unroll]] for (int i = 0; i < 4; i++) window[4 * q + i] = quad[i];
    }
    [[unroll]] for (int k = 0; k < SPAN; k++) {
        if (k < count) {
            float tap = tap_at(height() + first + k);
            [[unroll]] for (int e = 0; e < RUN; e++) sums[e] += tap * window[e + k * CHANNELS];
        }
    }
}

void main() {
    int y = int(gl_WorkGroupID.y) * BAND;
    filter_column(y + origin_y);
    if (SOURCE_BITS == 32) report_unusual();
    barrier();

    [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item < uint(BAND * RUNS); item += uint(THREADS)) {
        int row = int(item % uint(BAND)), run = int(item / uint(BAND)), start = row * PITCH + run * QUADS;
        float sums[RUN];
        [[unroll]] for (int e = 0; e < RUN; e++) sums[e] = 0.0;
        if (HEIGHT > 0) [[unroll]] for (int k = 0; k + SPAN <= WIDTH; k += SPAN) add_span(sums, start, k, SPAN);
        else [[dont_unroll]] for (int k = 0; k + SPAN <= WIDTH; k += SPAN) add_span(sums, start, k, SPAN);
        if (WIDTH % SPAN != 0) add_span(sums, start, WIDTH - WIDTH % SPAN, WIDTH % SPAN);
        store_run(sums, tile_x() + run * RUN, y + row, false);
    }
}
