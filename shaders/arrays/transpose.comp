#version 450
#extension GL_EXT_control_flow_attributes : require

// Transposes a batch of matrices through shared memory, a tile a group, so that both reads and writes run along memory.
//
// Memory is moved in cells: a word of PACKED elements, or the two words of an element of 8 bytes. A tile is ACROSS
// cells wide in the source, and DOWN cells wide in the result. Launch one group for each tile of each matrix.
//
// Writing part of a sector of memory is slow. Where the result's rows do not start with a sector, SLACK is the cells of
// one: a tile loads so many more before its own, and each row that it writes is shifted back to a sector's start.

layout(constant_id = 0) const uint GROUP = 128;
layout(constant_id = 1) const uint ACROSS = 32;
layout(constant_id = 2) const uint DOWN = 32;
layout(constant_id = 3) const uint PACKED = 1;
layout(constant_id = 4) const uint CELL_WORDS = 1;
layout(constant_id = 5) const uint SLACK = 0;
layout(local_size_x = 128, local_size_x_id = 0) in;

const uint HELD = DOWN + SLACK;
const uint LOADS = (ACROSS * HELD * PACKED + GROUP - 1u) / GROUP, STORES = ACROSS * DOWN * PACKED / GROUP;
const uint PITCH = ACROSS + 1u;  // which spreads a column over the banks
const uint PLANE = PITCH * HELD * PACKED;

layout(binding = 0) readonly buffer SourceWords { uint source_words[]; };
layout(binding = 0) readonly buffer SourcePairs { uvec2 source_pairs[]; };
layout(binding = 1) writeonly buffer ResultWords { uint result_words[]; };
layout(binding = 1) writeonly buffer ResultPairs { uvec2 result_pairs[]; };

// All count cells. The strides are those of a row, and of the two axes of the batch; they may wrap round.
layout(push_constant) uniform Arguments {
    uvec3 source_strides;
    uint source_width;
    uvec3 result_strides;
    uint result_width;
    uint source_start, inner_batch;
};

shared uint tile[PLANE * CELL_WORDS];

// Rows that go into one word of the result lie apart, so that neighbouring invocations read neighbouring rows.
uint place_of(uint row, uint cell) { return (row % PACKED * HELD + row / PACKED) * PITCH + cell; }

void main() {
    uint tiles_across = (source_width + ACROSS - 1u) / ACROSS, tiles_down = (result_width + HELD - 1u) / DOWN;
    uint band = gl_WorkGroupID.x / tiles_across, matrix = band / tiles_down, outer = matrix / inner_batch;
    uint left = (gl_WorkGroupID.x - band * tiles_across) * ACROSS, top = (band - matrix * tiles_down) * DOWN;
    uint inner = matrix - outer * inner_batch;

    uint start = source_start + inner * source_strides.y + outer * source_strides.z;
    uvec2 loaded[LOADS];
    [[unroll]] for (uint turn = 0u; turn < LOADS; turn++) {  // past an edge, it loads the last row or cell
        uint i = turn * GROUP + gl_LocalInvocationID.x;
        uint row = min((top - SLACK) * PACKED + i / ACROSS, result_width * PACKED - 1u);
        uint at = start + row * source_strides.x + min(left + i % ACROSS, source_width - 1u);
        if (CELL_WORDS == 2u) loaded[turn] = source_pairs[at];
        else loaded[turn] = uvec2(source_words[at], 0u);
    }
    [[unroll]] for (uint turn = 0u; turn < LOADS; turn++) {
        uint i = turn * GROUP + gl_LocalInvocationID.x, place = place_of(i / ACROSS, i % ACROSS);
        if (LOADS * GROUP == ACROSS * HELD * PACKED || i < ACROSS * HELD * PACKED) {
            tile[place] = loaded[turn].x;
            if (CELL_WORDS == 2u) tile[place + PLANE * (CELL_WORDS - 1u)] = loaded[turn].y;
        }
    }
    barrier();

    start = inner * result_strides.y + outer * result_strides.z;
    uint bits = 32u / PACKED;
    [[unroll]] for (uint turn = 0u; turn < STORES; turn++) {
        uint i = turn * GROUP + gl_LocalInvocationID.x, column = i / DOWN, word = 0u;
        uint row = left * PACKED + column, row_start = start + row * result_strides.x;
        uint cell = i % DOWN + SLACK - row_start % max(SLACK, 1u), along = top + cell - SLACK;
        [[unroll]] for (uint lane = 0u; lane < PACKED; lane++) {
            uint holder = tile[place_of(cell * PACKED + lane, column / PACKED)];
            word |= (holder >> column % PACKED * bits & ~0u >> 32u - bits) << lane * bits;
        }
        if (row < source_width * PACKED && along < result_width) {
            uint at = row_start + along, second_plane = PLANE * (CELL_WORDS - 1u);
            if (CELL_WORDS == 2u) result_pairs[at] = uvec2(word, tile[second_plane + place_of(cell, column)]);
            else result_words[at] = word;
        }
    }
}
