#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Correlation with any taps, by the direct sum.
//
// A group makes one tile of the target. It takes the taps a block at a time, so that shared memory bounds no size, and
// for each block stages the source as floats. An invocation keeps ROWS runs of results in registers: it reads a window
// of one staged row once, with wide loads, and uses it for every tap and result that it bears on. So nearly all the
// instructions of the inner loop are multiply-adds.
//
// Launch (tiles across * THREADS, tiles down), a tile being THREADS / DOWN * RUN elements by DOWN * ROWS rows.

layout(constant_id = 0) const int THREADS = 128;
layout(local_size_x = 128, local_size_x_id = 0) in;

#include "pixels.glsl"
#include "unusual.glsl"

layout(constant_id = 5) const int DOWN = 16;  // invocations down a tile
layout(constant_id = 6) const int ROWS = 2;
layout(constant_id = 7) const int BLOCK_WIDTH = 7;  // blocks are this wide, or one narrower if RAGGED
layout(constant_id = 8) const int BLOCK_HEIGHT = 7;
layout(constant_id = 9) const bool RAGGED = false;
layout(constant_id = 10) const bool SUBTOTALS = false;  // sum each block apart, so that long sums lose less

// Block after block, each BLOCK_HEIGHT rows of TAP_QUADS quads, with anything in the places of no tap.
layout(binding = 2) readonly buffer Taps { vec4 taps[]; };

// A cell is 16 bytes of the staged source. The float of a uint8 ends in 16 zero bits, so a word holds two of them:
// twice as many groups then fit a multiprocessor, for one instruction an element of the window.
const int UINT8_CELL = 8, FLOAT_CELL = 4;  // elements; RUN must be a multiple
const int CELL = SOURCE_BITS == 8 ? UINT8_CELL : FLOAT_CELL;
const int TILE_WIDTH = THREADS / DOWN * RUN;
const int HALO_CELLS = ((BLOCK_WIDTH - 1) * CHANNELS + CELL - 1) / CELL;
const int WINDOW_CELLS = RUN / CELL + HALO_CELLS;
const int STAGED_CELLS = TILE_WIDTH / CELL + HALO_CELLS;
const int STAGED_ROWS = DOWN * ROWS + BLOCK_HEIGHT - 1;
const int PITCH = STAGED_CELLS + (STAGED_CELLS * ROWS) % 2;
const int TAP_QUADS = (BLOCK_WIDTH + 3) / 4;
const int BLOCK_QUADS = BLOCK_HEIGHT * TAP_QUADS;  // at most THREADS

shared uvec4 tile[STAGED_ROWS * PITCH + STAGED_ROWS / ROWS];
shared vec4 weights[BLOCK_QUADS];

// Neighbouring invocations go down the tile. The skew puts them an odd number of cells apart, in different banks.
uint row_start(uint row) { return row * uint(PITCH) + row / uint(ROWS); }

uvec4 make_cell(uvec4 first, uvec4 second) {
    if (SOURCE_BITS == 32) watch(first);
    uvec4 bits = floatBitsToUint(to_float(first));
    return CELL == 4 ? bits : floatBitsToUint(to_float(second)) | bits >> 16;
}

float cell_element(uvec4 cell, int i) {
    return uintBitsToFloat(CELL == 4 ? cell[i % 4] : i < 4 ? cell[i % 4] << 16 : cell[i % 4] & 0xFFFF0000u);
}

void stage_source(int x, int y) {
    const uint COUNT = uint(STAGED_ROWS * STAGED_CELLS), ACROSS = uint(STAGED_CELLS);
    if (is_inside(x, y, CELL * STAGED_CELLS, STAGED_ROWS)) {
        const int TURNS = (STAGED_ROWS * STAGED_CELLS + THREADS - 1) / THREADS;
        uint pitch = uint(source_width * CHANNELS), corner = uint(y) * pitch + uint(x);
        uvec4 first[TURNS], second[TURNS];
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            uint i = gl_LocalInvocationID.x + uint(turn * THREADS);
            if (turn == TURNS - 1) i = min(i, COUNT - 1u);
            uint at = corner + i / ACROSS * pitch + i % ACROSS * uint(CELL);
            first[turn] = fetch_quad(at, 0u);
            second[turn] = fetch_quad(at, uint(CELL / 8));
        }
        [[unroll]] for (int turn = 0; turn < TURNS; turn++) {
            uint i = gl_LocalInvocationID.x + uint(turn * THREADS);
            uvec4 cell = make_cell(unpack_quad(first[turn]), unpack_quad(second[turn]));
            if (turn < TURNS - 1 || i < COUNT) tile[row_start(i / ACROSS) + i % ACROSS] = cell;
        }
    } else {
        [[dont_unroll]] for (uint i = gl_LocalInvocationID.x; i < COUNT; i += uint(THREADS)) {
            int left = x + int(i % ACROSS) * CELL, row = y + int(i / ACROSS);
            int inside = border(row, source_height, mode);
            uvec4 first, second;
            if (is_inside(left, inside, CELL, 1)) {
                uint at = uint(inside * source_width * CHANNELS + left);
                first = unpack_quad(fetch_quad(at, 0u));
                second = unpack_quad(fetch_quad(at, uint(CELL / 8)));
            } else {
                first = gather_quad(border_columns(left), row);
                second = CELL == 4 ? first : gather_quad(border_columns(left + 4), row);
            }
            tile[row_start(i / ACROSS) + i % ACROSS] = make_cell(first, second);
        }
    }
}

void main() {
    uint down = gl_LocalInvocationID.x % uint(DOWN), across = gl_LocalInvocationID.x / uint(DOWN);
    int tile_x = int(gl_WorkGroupID.x) * TILE_WIDTH, tile_y = int(gl_WorkGroupID.y) * DOWN * ROWS;

    float sums[ROWS * RUN], totals[ROWS * RUN];
    [[unroll]] for (int i = 0; i < ROWS * RUN; i++) sums[i] = totals[i] = 0.0;

    int blocks_across = (taps_width + BLOCK_WIDTH - 1) / BLOCK_WIDTH;
    int wide_blocks = taps_width - blocks_across * (BLOCK_WIDTH - 1);
    for (int top = 0; top < taps_height; top += BLOCK_HEIGHT) {
        int height = min(BLOCK_HEIGHT, taps_height - top);
        for (int block = 0; block < blocks_across; block++) {
            int left = block * (BLOCK_WIDTH - 1) + min(block, wide_blocks);
            bool wide = !RAGGED || block < wide_blocks;
            uint own = min(gl_LocalInvocationID.x, uint(BLOCK_QUADS - 1));
            vec4 own_taps = taps[uint((top / BLOCK_HEIGHT * blocks_across + block) * BLOCK_QUADS) + own];
            if (top + block > 0) barrier();
            stage_source(tile_x + (origin_x + left) * CHANNELS, tile_y + origin_y + top);
            if (gl_LocalInvocationID.x == own) weights[own] = own_taps;
            barrier();

            uint corner = row_start(down * uint(ROWS)) + across * uint(RUN / CELL);
            [[dont_unroll]] for (int row = 0; row < height + ROWS - 1; row++) {
                float window[CELL * WINDOW_CELLS];
                uint start = corner + row_start(uint(row));
                [[unroll]] for (int q = 0; q < WINDOW_CELLS; q++) {
                    uvec4 cell = tile[start + uint(q)];
                    [[unroll]] for (int i = 0; i < CELL; i++) window[CELL * q + i] = cell_element(cell, i);
                }
                [[unroll]] for (int r = 0; r < ROWS; r++) {
                    if (uint(row - r) < uint(height)) {
                        [[unroll]] for (int q = 0; q < TAP_QUADS; q++) {
                            vec4 four = weights[(row - r) * TAP_QUADS + q];
                            [[unroll]] for (int i = 0; i < 4; i++) {
                                int k = min(4 * q + i, BLOCK_WIDTH - 1);
                                if (4 * q + i < BLOCK_WIDTH - 1 || (4 * q + i == BLOCK_WIDTH - 1 && wide)) {
                                    [[unroll]] for (int e = 0; e < RUN; e++) {
                                        sums[r * RUN + e] += four[i] * window[e + k * CHANNELS];
                                    }
                                }
                            }
                        }
                    }
                }
            }
            if (SUBTOTALS) {
                [[unroll]] for (int i = 0; i < ROWS * RUN; i++) {
                    totals[i] += sums[i];
                    sums[i] = 0.0;
                }
            }
        }
    }

    [[unroll]] for (int r = 0; r < ROWS; r++) {
        float run[RUN];
        [[unroll]] for (int e = 0; e < RUN; e++) run[e] = SUBTOTALS ? totals[r * RUN + e] : sums[r * RUN + e];
        store_run(run, tile_x + int(across) * RUN, tile_y + int(down) * ROWS + r, false);
    }
    if (SOURCE_BITS == 32) report_unusual();
}
