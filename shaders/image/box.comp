#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The mean over a box, for integer images, by running sums. See band.glsl.
//
// A group goes down BANDS bands. A column's sum gains the row that enters and loses the one that leaves, and so does
// the sum along a run: the cost hardly depends on the size of the box. The sums are integers, and so exact; the box
// may be up to 256 pixels high and wide.
//
// Launch (tiles across * THREADS, tiles down), a tile being RUNS * RUN elements by BANDS * BAND rows.

#include "band.glsl"

layout(constant_id = 7) const int BANDS = 4;

// The sums of a quad's columns. Those of uint8 go two to a word, which halves the additions and the shared memory.
const bool PAIRED = SOURCE_BITS == 8;
const int PITCH = THREADS + 1, PLANE = BAND * PITCH;

shared uvec2 band[PAIRED ? PLANE : 2 * PLANE];

uvec4 widen(uvec4 words) {
    return PAIRED ? uvec4(uvec2(words.x, words.x >> 8) & 0x00FF00FFu, 0, 0) : unpack_quad(words);
}

void put_sums(int at, uvec4 sums) {
    band[at] = sums.xy;
    if (!PAIRED) band[PLANE + at] = sums.zw;
}

uvec4 get_sums(int at) {
    uvec2 first = band[at];
    return PAIRED ? uvec4(first & 0xFFFFu, first >> 16) : uvec4(first, band[PAIRED ? at : PLANE + at]);
}

void sum_run(int start, float scale, out float means[RUN]) {
    const int HALO_QUADS = (HALO + 3) / 4, LEAD_QUADS = (HALO % 4 + RUN + 3) / 4;
    uint sums[CHANNELS], leaving[RUN], entering[4 * LEAD_QUADS];
    [[unroll]] for (int c = 0; c < CHANNELS; c++) sums[c] = 0u;
    [[unroll]] for (int q = 0; q < HALO_QUADS; q++) {
        uvec4 quad = get_sums(start + q);
        [[unroll]] for (int i = 0; i < 4; i++) sums[(4 * q + i) % CHANNELS] += 4 * q + i < HALO ? quad[i] : 0u;
    }
    [[unroll]] for (int q = 0; q < QUADS; q++) {
        uvec4 quad = get_sums(start + q);
        [[unroll]] for (int i = 0; i < 4; i++) leaving[4 * q + i] = quad[i];
    }
    [[unroll]] for (int q = 0; q < LEAD_QUADS; q++) {
        uvec4 quad = get_sums(start + HALO / 4 + q);
        [[unroll]] for (int i = 0; i < 4; i++) entering[4 * q + i] = quad[i];
    }
    [[unroll]] for (int e = 0; e < RUN; e++) {
        sums[e % CHANNELS] += entering[HALO % 4 + e];
        means[e] = float(sums[e % CHANNELS]) * scale;
        sums[e % CHANNELS] -= leaving[e];
    }
}

void main() {
    int first_y = int(gl_WorkGroupID.y) * BANDS * BAND, end_y = min(first_y + BANDS * BAND, target_height);
    float scale = 1.0 / float(taps_width * taps_height);

    uvec4 sum = uvec4(0);  // of the column, without the last row of the box
    [[dont_unroll]] for (int top = 0; top < taps_height - 1; top += BAND) {
        uvec4 rows[BAND];
        fetch_column(first_y + origin_y + top, rows);
        // A `?:` here would be a branch, on which PoCL 6.0's compiler aborts.
        [[unroll]] for (int r = 0; r < BAND; r++) {
            sum += widen(mix(uvec4(0), rows[r], bvec4(top + r < taps_height - 1)));
        }
    }

    [[dont_unroll]] for (int y = first_y; y < end_y; y += BAND) {
        uvec4 entering[BAND], leaving[BAND];
        fetch_column(y + origin_y + taps_height - 1, entering);
        fetch_column(y + origin_y, leaving);
        barrier();
        [[unroll]] for (int r = 0; r < BAND; r++) {
            sum += widen(entering[r]);
            put_sums(r * PITCH + int(gl_LocalInvocationID.x), sum);
            sum -= widen(leaving[r]);
        }
        barrier();

        [[dont_unroll]] for (uint item = gl_LocalInvocationID.x; item < uint(BAND * RUNS); item += uint(THREADS)) {
            int row = int(item % uint(BAND)), run = int(item / uint(BAND));
            float means[RUN];
            sum_run(row * PITCH + run * QUADS, scale, means);
            store_run(means, tile_x() + run * RUN, y + row, true);
        }
    }
}
