#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require

// The filters for a CPU driver that runs one invocation at a time, and turns its loops into vector instructions.
//
// An invocation goes down a strip of the image, and keeps the last rows that it read in a ring that stays in the
// cache. No size is a constant, so one compilation serves all taps. Launch (strips across, strips down).

layout(local_size_x = 1) in;

#include "strips.glsl"
#include "../image/unusual.glsl"

layout(binding = 0) readonly buffer Source8 { uint8_t source8[]; };
layout(binding = 0) readonly buffer Source16 { uint16_t source16[]; };
layout(binding = 0) readonly buffer Source32 { uint source32[]; };
layout(binding = 1) writeonly buffer Target8 { uint8_t target8[]; };
layout(binding = 1) writeonly buffer Target16 { uint16_t target16[]; };
layout(binding = 1) writeonly buffer Target32 { uint target32[]; };
layout(binding = 2) readonly buffer Taps { float taps[]; };  // by rows; or the column, then the row

layout(push_constant) uniform Arguments {
    int source_width, source_height, target_width, target_height;  // in pixels
    int origin_x, origin_y, taps_width, taps_height;
    int mode;
    uint fill;
    int strip_width, strip_height;  // in elements, a multiple of BLOCK; in rows
};

const int BLOCK = 64;  // results that are summed at once, in registers
const int WIDEST = 4096, RING = 49152;  // a strip with its halo; the ring, and one such row more

uint line[WIDEST], columns[WIDEST];
float ring[RING], results[WIDEST];

// Tells the compiler that adding to an index cannot wrap, and so that neighbouring indices are neighbours in memory.
int small(int index) { return index & 0xFFFFF; }

uint load(int at) { return BITS == 8 ? uint(source8[at]) : BITS == 16 ? uint(source16[at]) : source32[at]; }

// Fill `line` with `count` elements of row y, from element x on.
void read_line(int x, int y, int count) {
    int row = border(y, source_height, mode), length = source_width * CHANNELS;
    int first = row < 0 ? count : clamp(-x, 0, count), end = clamp(length - x, first, count);
    for (int e = first; e < end; e++) line[e] = load(row * length + x + e);
    for (int i = 0; i < count - (end - first); i++) {
        int e = i < first ? i : i + end - first, column = border_element(x + e, source_width, mode);
        line[e] = min(row, column) < 0 ? fill : load(row * length + column);
    }
}

void write_results(int x, int y, int count) {
    int start = y * target_width * CHANNELS + x;
    for (int e = 0; e < count; e++) {
        uint raw = to_raw(results[e]);
        if (BITS == 8) target8[start + e] = uint8_t(raw);
        if (BITS == 16) target16[start + e] = uint16_t(raw);
        if (BITS == 32) target32[start + e] = raw;
    }
}

// Add to a block of results `count` taps times places in the ring, which are `step` apart and start again at `wrap`.
void weigh(int block, int first_tap, int count, int at, int step, int wrap) {
    float sums[BLOCK];
    [[unroll]] for (int e = 0; e < BLOCK; e++) sums[e] = 0.0;
    [[dont_unroll]] for (int k = 0; k < count; k++) {
        float tap = taps[first_tap + k];
        [[unroll]] for (int e = 0; e < BLOCK; e++) sums[e] += tap * ring[small(at) + e];
        at += at + step < wrap ? step : step - wrap;
    }
    [[unroll]] for (int e = 0; e < BLOCK; e++) results[small(block) + e] += sums[e];
}

void clear_results(int count) {
    for (int e = 0; e < count; e++) results[e] = 0.0;
}

// A sum along the row gains the column that enters and loses the one that leaves.
void average_columns(int count) {
    uint sums[CHANNELS];
    int halo = (taps_width - 1) * CHANNELS;
    [[unroll]] for (int c = 0; c < CHANNELS; c++) sums[c] = 0u;
    for (int e = 0; e < halo; e += CHANNELS) {
        [[unroll]] for (int c = 0; c < CHANNELS; c++) sums[c] += columns[e + c];
    }
    for (int e = 0; e < count; e += CHANNELS) {
        [[unroll]] for (int c = 0; c < CHANNELS; c++) {
            sums[c] += columns[small(e + halo) + c];
            line[small(e) + c] = sums[c];
            sums[c] -= columns[small(e) + c];
        }
    }
    float scale = 1.0 / float(taps_width * taps_height);
    for (int e = 0; e < count; e++) results[e] = sum_as_float(line[e]) * scale;
}

void main() {
    int x = int(gl_WorkGroupID.x) * strip_width, top = int(gl_WorkGroupID.y) * strip_height;
    int count = min(strip_width, target_width * CHANNELS - x), rows = min(strip_height, target_height - top);
    int blocks = (count + BLOCK - 1) / BLOCK * BLOCK, window = blocks + taps_width * CHANNELS;
    int pitch = METHOD == SEPARABLE ? blocks : window, size = taps_height * pitch, left = x + origin_x * CHANNELS;

    for (int e = 0; e < window; e++) columns[e] = 0u;
    int oldest = 0;
    for (int row = 1 - taps_height; row < rows; row++) {
        read_line(left, top + origin_y + row + taps_height - 1, window);
        if (METHOD == BOX) {
            for (int e = 0; e < window; e++) columns[e] += line[e];
        } else {
            int start = METHOD == SEPARABLE ? size : oldest;
            for (int e = 0; e < window; e++) ring[start + e] = to_float(line[e]);
            if (BITS == 32) for (int e = 0; e < window; e++) watch(line[e]);
        }
        if (METHOD == SEPARABLE) {
            clear_results(blocks);
            for (int b = 0; b < blocks; b += BLOCK) weigh(b, taps_height, taps_width, size + b, CHANNELS, RING);
            for (int e = 0; e < blocks; e++) ring[oldest + e] = results[e];
        }
        oldest = (oldest + pitch) % size;
        if (row < 0) continue;

        if (METHOD == BOX) {
            average_columns(count);
            read_line(left, top + origin_y + row, window);
            for (int e = 0; e < window; e++) columns[e] -= line[e];
        } else {
            clear_results(blocks);
        }
        if (METHOD == SEPARABLE) {
            for (int b = 0; b < blocks; b += BLOCK) weigh(b, 0, taps_height, oldest + b, pitch, size);
        }
        for (int j = 0; j < taps_height && METHOD == DIRECT; j++) {
            int start = (oldest + j * pitch) % size;
            for (int b = 0; b < blocks; b += BLOCK) weigh(b, j * taps_width, taps_width, start + b, CHANNELS, RING);
        }
        write_results(x, top + row, count);
    }
    if (BITS == 32) report_unusual();
}
