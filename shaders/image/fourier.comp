#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Correlation with large taps, by Fourier transforms of tiles that never leave the multiprocessor.
//
// A tile is 4096 elements of one channel, PITCH to a row, taken as one line: its circular correlation with the taps,
// laid out alike, is right wherever they do not wrap. The taps are real, so the tile below rides along as the imaginary
// part. The line is a cube of side 16, transformed along each axis in turn with 16 points an invocation. Between two
// axes the points are twiddled, and change hands through shared memory. The way back is the same in reverse, on the
// conjugate, so the spectrum is never put in order. Taps too large for a tile come in blocks, whose products are summed.
//
// taps_width and taps_height are those of a block, and a tile yields (PITCH - taps_width + 1) pixels by
// (4096 / PITCH - taps_height + 1). The target is floats as (row, channel, pixel), for interleave.comp.
// Launch (tiles across * CHANNELS * 256, pairs of tiles down).

const int THREADS = 256, POINTS = 16 * THREADS;
layout(local_size_x = THREADS) in;

#include "../common/fft16.glsl"
#include "pixels.glsl"

layout(constant_id = 5) const int PITCH = 64;  // 32, 64, 128 or 256
layout(constant_id = 6) const int BLOCKS_DOWN = 1;
layout(constant_id = 7) const int BLOCKS_ACROSS = 1;

// Tables of 8 pairs of points for each invocation, as [pair][invocation]: the twiddles of the first axis, those of the
// second, and the spectrum of each block of taps over 4096.
layout(binding = 2) readonly buffer Factors { vec4 factors[]; };

const int ROW_STEP = THREADS / PITCH;  // between an invocation's points

// Real and imaginary parts change hands apart, so that three groups fit where one would. The padding spreads the banks.
shared float cube[16 * 272];
shared int row_starts[THREADS];  // in the source, or -1 for the constant

void exchange(inout vec2 v[16], uint from, const uint from_step, uint to, const uint to_step) {
    [[unroll]] for (int part = 0; part < 2; part++) {
        barrier();
        [[unroll]] for (uint i = 0u; i < 16u; i++) cube[from + i * from_step] = v[i][part];
        barrier();
        [[unroll]] for (uint i = 0u; i < 16u; i++) v[i][part] = cube[to + i * to_step];
    }
}

void multiply(inout vec2 v[16], uint table, uint column) {
    [[unroll]] for (uint i = 0u; i < 8u; i++) {
        vec4 pair = factors[(table * 8u + i) * uint(THREADS) + column];
        v[2u * i] = times(v[2u * i], pair.xy);
        v[2u * i + 1u] = times(v[2u * i + 1u], pair.zw);
    }
}

void load_tiles(out vec2 v[16], int x, int y, int channel, int tile_height) {
    int own = int(gl_LocalInvocationID.x);
    int row = border(y + own, source_height, mode), column = border(x + own % PITCH, source_width, mode);
    row_starts[own] = row < 0 ? -1 : row * source_width * CHANNELS + channel;
    barrier();
    [[unroll]] for (int i = 0; i < 16; i++) {
        [[unroll]] for (int part = 0; part < 2; part++) {
            int start = row_starts[own / PITCH + part * tile_height + i * ROW_STEP];
            uint element = load_element(uint(max(start, 0) + max(column, 0) * CHANNELS));
            v[i][part] = to_float(uvec4(min(start, column) < 0 ? fill : element)).x;
        }
    }
}

void main() {
    uint own = gl_LocalInvocationID.x, high = own / 16u, low = own % 16u;
    int tile_width = PITCH - taps_width + 1, tile_height = 4096 / PITCH - taps_height + 1;
    int channel = int(gl_WorkGroupID.x % uint(CHANNELS));
    int x = int(gl_WorkGroupID.x / uint(CHANNELS)) * tile_width, y = int(gl_WorkGroupID.y) * 2 * tile_height;

    vec2 sum[16];
    [[unroll]] for (int i = 0; i < 16; i++) sum[i] = vec2(0.0);
    [[dont_unroll]] for (int block = 0; block < BLOCKS_DOWN * BLOCKS_ACROSS; block++) {
        vec2 v[16];
        int left = block % BLOCKS_ACROSS * taps_width, top = block / BLOCKS_ACROSS * taps_height;
        load_tiles(v, x + origin_x + left, y + origin_y + top, channel, tile_height);
        fft16(v);
        multiply(v, 0u, own);
        exchange(v, own, 272u, high * 272u + low, 16u);
        fft16(v);
        multiply(v, 1u, low);
        exchange(v, high * 272u + low, 17u, high * 272u + low * 17u, 1u);
        fft16(v);
        [[unroll]] for (int i = 0; i < 16; i++) v[i].y = -v[i].y;
        multiply(v, 2u + uint(block), own);
        [[unroll]] for (int i = 0; i < 16; i++) sum[i] = BLOCKS_DOWN * BLOCKS_ACROSS == 1 ? v[i] : sum[i] + v[i];
    }
    fft16(sum);
    exchange(sum, high * 272u + low * 17u, 1u, high * 272u + low, 17u);
    multiply(sum, 1u, low);
    fft16(sum);
    exchange(sum, high * 272u + low, 16u, own, 272u);
    multiply(sum, 0u, own);
    fft16(sum);

    int column = int(own) % PITCH, first = int(own) / PITCH;
    if (column >= min(tile_width, target_width - x)) return;
    [[unroll]] for (int part = 0; part < 2; part++) {
        int top = y + part * tile_height, rows = min(tile_height, target_height - top) - first;
        int pitch = CHANNELS * target_width, at = (top + first) * pitch + channel * target_width + x + column;
        [[unroll]] for (int i = 0; i < 16; i++) {
            if (i * ROW_STEP < rows) target[at + i * ROW_STEP * pitch] = floatBitsToUint(part == 0 ? sum[i].x : -sum[i].y);
        }
    }
}
