#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

// The filters for a CPU driver that runs invocations in the lanes of vector registers, as lavapipe does.
//
// There a load costs as much as hundreds of multiply-adds, and both sides of a branch may be run. So an
// invocation goes down a strip of pad.comp's copy, which has no border, and reads each row once, 64 bits at a time.
// The row adds to the partial sums of all the results that it bears on, which then move up by one.
// Launch an invocation a strip.

layout(local_size_x = 16) in;

#include "strips.glsl"
#include "../image/unusual.glsl"

layout(constant_id = 3) const int WIDTH = 7;
layout(constant_id = 4) const int HEIGHT = 7;  // a box takes it from taps_height
layout(constant_id = 5) const int RUN = 32;  // elements across a strip, a multiple of 16 bytes
layout(constant_id = 6) const int STEP = 7;  // columns of the taps in one turn of a loop, at most WIDTH
layout(constant_id = 7) const bool ALIGNED = true;  // whether the target's rows are multiples of 8 bytes

const int TAP_VECTORS = 1024;

layout(binding = 0) readonly buffer Padded { u64vec2 padded[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(binding = 1) buffer TargetLongs { uint64_t target_longs[]; };
// By columns, each whole vectors; or the column, then the row.
layout(binding = 2) uniform Taps { vec4 taps[TAP_VECTORS]; };

layout(push_constant) uniform Arguments {
    int target_width, first_row, row_count;  // what the copy was made for
    int pitch;  // of the copy, in 16 bytes
    int taps_height, strip_height;
};

const int BYTES = BITS / 8, PER_WORD = 4 / BYTES, RUN_WORDS = RUN / PER_WORD;
const uint MASK = 0xFFFFFFFFu >> (32 - BITS);
const int WINDOW = RUN + (WIDTH - 1) * CHANNELS, VECTORS = (WINDOW * BYTES + 15) / 16, WORDS = 4 * VECTORS;
const int COLUMN = (HEIGHT + 3) / 4;

void read_words(int at, out uint words[WORDS]) {
    [[unroll]] for (int i = 0; i < VECTORS; i++) {
        u64vec2 pair = padded[at + i];
        uvec4 four = uvec4(unpack32(pair.x), unpack32(pair.y));
        [[unroll]] for (int j = 0; j < 4; j++) words[4 * i + j] = four[j];
    }
}

#define ELEMENT(words, e) (words[(e) / PER_WORD] >> (e) % PER_WORD * BITS & MASK)

void merge(uint at, uint word, int first, int end) {
    uint mask = (0xFFFFFFFFu >> 32 - 8 * (end - first)) << 8 * first;
    atomicAnd(target[at], ~mask);
    atomicOr(target[at], word & mask);
}

// A word that another strip shares is changed by atomics.
void write_run(float values[RUN], int x, int y) {
    uint words[RUN_WORDS];
    [[unroll]] for (int i = 0; i < RUN_WORDS; i++) words[i] = 0u;
    [[unroll]] for (int e = 0; e < RUN; e++) words[e / PER_WORD] |= to_raw(values[e]) << e % PER_WORD * BITS;
    uint byte = uint(y * target_width * CHANNELS + x) * uint(BYTES);
    int skip = int(byte % 4u), end = skip + min(RUN, target_width * CHANNELS - x) * BYTES;
    if (ALIGNED) {
        [[unroll]] for (int i = 0; i < RUN_WORDS / 2; i++) {
            if (8 * i < end) target_longs[byte / 8u + uint(i)] = pack64(uvec2(words[2 * i], words[2 * i + 1]));
        }
        return;
    }
    uint last = 0u;
    [[unroll]] for (int i = 0; i <= RUN_WORDS; i++) {
        uint word = words[min(i, RUN_WORDS - 1)] << 8 * skip | words[max(i - 1, 0)] >> 1 >> 31 - 8 * skip;
        if (4 * i >= skip && 4 * i + 4 <= end) target[byte / 4u + uint(i)] = word;
        last = i == end / 4 ? word : last;
    }
    if (BITS < 32 && skip > 0) merge(byte / 4u, words[0] << 8 * skip, skip, min(end, 4));
    if (BITS < 32 && end % 4 > 0 && (end > 4 || skip == 0)) merge(byte / 4u + uint(end / 4), last, 0, end % 4);
}

// Sums of columns gain the row that enters and lose the one that leaves, and so do the sums along the run.
void average(int at, int x, int top, int rows) {
    uint columns[WINDOW], words[WORDS];
    [[unroll]] for (int e = 0; e < WINDOW; e++) columns[e] = 0u;
    [[dont_unroll]] for (int row = 0; row < taps_height - 1; row++) {
        read_words(at + row * pitch, words);
        [[unroll]] for (int e = 0; e < WINDOW; e++) columns[e] += ELEMENT(words, e);
    }
    float scale = 1.0 / float(WIDTH * taps_height);
    [[dont_unroll]] for (int row = 0; row < rows; row++) {
        read_words(at + (row + taps_height - 1) * pitch, words);
        [[unroll]] for (int e = 0; e < WINDOW; e++) columns[e] += ELEMENT(words, e);
        uint sums[CHANNELS];
        float means[RUN];
        [[unroll]] for (int c = 0; c < CHANNELS; c++) sums[c] = 0u;
        [[unroll]] for (int e = 0; e < WINDOW - RUN; e++) sums[e % CHANNELS] += columns[e];
        [[unroll]] for (int e = 0; e < RUN; e++) {
            sums[e % CHANNELS] += columns[e + WINDOW - RUN];
            means[e] = sum_as_float(sums[e % CHANNELS]) * scale;
            sums[e % CHANNELS] -= columns[e];
        }
        write_run(means, x, top + row);
        read_words(at + row * pitch, words);
        [[unroll]] for (int e = 0; e < WINDOW; e++) columns[e] -= ELEMENT(words, e);
    }
}

float sums[HEIGHT * RUN];  // the results that this row completes come last
float window[WINDOW];

// Add `count` columns of the taps, from column `left` on, whose elements start the window.
void add_columns(int left, const int count) {
    [[unroll]] for (int j = 0; j < HEIGHT; j++) {
        float row[STEP];
        [[unroll]] for (int i = 0; i < STEP; i++) row[i] = taps[(left + min(i, count - 1)) * COLUMN + j / 4][j % 4];
        [[unroll]] for (int e = 0; e < RUN; e++) {
            [[unroll]] for (int i = 0; i < STEP; i++) {
                if (i < count) sums[j * RUN + e] += row[i] * window[e + i * CHANNELS];
            }
        }
    }
}

void add_outer_product() {
    [[unroll]] for (int e = 0; e < RUN; e++) {
        float sum = 0.0;
        [[unroll]] for (int i = 0; i < WIDTH; i++) sum += taps[COLUMN + i / 4][i % 4] * window[e + i * CHANNELS];
        [[unroll]] for (int j = 0; j < HEIGHT; j++) sums[j * RUN + e] += taps[j / 4][j % 4] * sum;
    }
}

void correlate(int at, int x, int top, int rows) {
    [[unroll]] for (int e = 0; e < HEIGHT * RUN; e++) sums[e] = 0.0;
    [[dont_unroll]] for (int row = 1 - HEIGHT; row < rows; row++) {
        uint words[WORDS];
        read_words(at + (row + HEIGHT - 1) * pitch, words);
        if (BITS == 32) [[unroll]] for (int e = 0; e < WINDOW; e++) watch(words[e / PER_WORD]);
        [[unroll]] for (int e = 0; e < WINDOW; e++) window[e] = to_float(ELEMENT(words, e));
        [[unroll]] for (int e = HEIGHT * RUN - 1; e >= 0; e--) sums[e] = e < RUN ? 0.0 : sums[max(e - RUN, 0)];
        if (METHOD == SEPARABLE) {
            add_outer_product();
        } else {
            const int TURNS = (WIDTH - 1) / STEP;
            [[dont_unroll]] for (int turn = 0; turn < TURNS; turn++) {
                add_columns(turn * STEP, STEP);
                [[unroll]] for (int e = 0; e < WINDOW - STEP * CHANNELS; e++) window[e] = window[e + STEP * CHANNELS];
            }
            add_columns(TURNS * STEP, WIDTH - TURNS * STEP);
        }
        float run[RUN];
        [[unroll]] for (int e = 0; e < RUN; e++) run[e] = sums[(HEIGHT - 1) * RUN + e];
        if (row >= 0) write_run(run, x, top + row);
    }
}

void main() {
    int id = int(gl_GlobalInvocationID.x), across = (target_width * CHANNELS + RUN - 1) / RUN;
    int x = id % across * RUN, top = id / across * strip_height, rows = min(strip_height, row_count - top);
    if (rows <= 0) return;
    if (METHOD == BOX) average(top * pitch + x * BYTES / 16, x, first_row + top, rows);
    else correlate(top * pitch + x * BYTES / 16, x, first_row + top, rows);
    if (BITS == 32) report_unusual();
}
