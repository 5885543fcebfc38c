#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

// Products of halves with float32 sums, in cooperative matrices: a tile of the result to a group, and a part of the
// tile to each subgroup. If there are fewer subgroups than parts, they take several turns.
//
// The group walks the depth in steps of two matrices. Three things are under way at once: a step is fetched into
// registers, half a step is loaded from shared memory, and half a step is multiplied. So shared memory need hold only
// one step, and there is work on hand at both of its barriers.
//
// The depth is whole steps, and the columns whole matrices. The sums have room for whole matrices of rows too. A tile
// that hangs over an edge reads the last row or column again.

#include "matmul.glsl"

layout(constant_id = 0) const uint GROUP = 128;
layout(constant_id = 1) const uint TILE_ROWS = 128;
layout(constant_id = 2) const uint TILE_COLUMNS = 128;
layout(constant_id = 3) const uint PART_ROWS = 64;
layout(constant_id = 4) const uint PART_COLUMNS = 64;
layout(constant_id = 5) const bool STORES_HALVES = true;
layout(local_size_x = 128, local_size_x_id = 0) in;

// A vector is eight halves, or four floats.
layout(binding = 0) readonly buffer A { uvec4 a[]; };
layout(binding = 1) readonly buffer B { uvec4 b[]; };
layout(binding = 2) writeonly buffer Sums { uvec4 sums[]; };

const uint SIDE = 16u;  // of a cooperative matrix
const uint STEP = 2u * SIDE;
#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define HalfSum coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor

const uint PARTS_ACROSS = TILE_COLUMNS / PART_COLUMNS, PARTS = TILE_ROWS / PART_ROWS * PARTS_ACROSS;
const uint DOWN = PART_ROWS / SIDE, ACROSS = PART_COLUMNS / SIDE;      // matrices in a part
const uint A_WIDTH = STEP / 8u, B_WIDTH = TILE_COLUMNS / 8u;           // vectors in a row of a step
const uint A_STRIDE = A_WIDTH + 1u, B_STRIDE = B_WIDTH + 1u;       // odd, to spread a matrix over the banks
const uint A_VECTORS = TILE_ROWS * A_WIDTH, B_VECTORS = STEP * B_WIDTH;
const uint A_FETCHES = (A_VECTORS + GROUP - 1u) / GROUP, B_FETCHES = (B_VECTORS + GROUP - 1u) / GROUP;

shared uvec4 a_step[TILE_ROWS * A_STRIDE];
shared uvec4 b_step[STEP * B_STRIDE];

uint a_places[A_FETCHES], b_places[B_FETCHES];
uvec4 a_fetched[A_FETCHES], b_fetched[B_FETCHES];
Left left[2][DOWN];  // for each half of a step
Right right[2][ACROSS];
Sum own[DOWN][ACROSS];

// Which of a step's vectors an invocation fetches.
uint vector_of(uint fetch) { return fetch * GROUP + gl_LocalInvocationIndex; }

// The rows of a are shuffled within each eight, so that eight neighbours store into different banks.
uint a_row_of(uint fetch) {
    uint row = vector_of(fetch) / A_WIDTH, together = 8u / A_WIDTH;
    return row / 8u * 8u + row % together * A_WIDTH + row % 8u / together;
}

void find_places(Tile tile) {
    [[unroll]] for (uint i = 0u; i < A_FETCHES; i++) {
        uint row = tile.a_matrix * rows + min(tile.row + a_row_of(i), rows - 1u);
        a_places[i] = row * (depth / 8u) + vector_of(i) % A_WIDTH;
    }
    [[unroll]] for (uint i = 0u; i < B_FETCHES; i++) {
        uint row = tile.b_matrix * depth + vector_of(i) / B_WIDTH % STEP;
        b_places[i] = row * (columns / 8u) + min(tile.column / 8u + vector_of(i) % B_WIDTH, columns / 8u - 1u);
    }
}

void fetch(uint start) {
    [[unroll]] for (uint i = 0u; i < A_FETCHES; i++) a_fetched[i] = a[a_places[i] + start / 8u];
    [[unroll]] for (uint i = 0u; i < B_FETCHES; i++) b_fetched[i] = b[b_places[i] + start * (columns / 8u)];
}

void share() {
    [[unroll]] for (uint i = 0u; i < A_FETCHES; i++) {
        uint at = a_row_of(i) * A_STRIDE + vector_of(i) % A_WIDTH;
        if (A_VECTORS % GROUP == 0u || vector_of(i) < A_VECTORS) a_step[at] = a_fetched[i];
    }
    [[unroll]] for (uint i = 0u; i < B_FETCHES; i++) {
        uint at = vector_of(i) / B_WIDTH * B_STRIDE + vector_of(i) % B_WIDTH;
        if (B_VECTORS % GROUP == 0u || vector_of(i) < B_VECTORS) b_step[at] = b_fetched[i];
    }
}

void load(uint half_step, uint top, uint side) {
    [[unroll]] for (uint j = 0u; j < ACROSS; j++) {
        coopMatLoad(right[half_step][j], b_step, half_step * SIDE * B_STRIDE + (side + j * SIDE) / 8u, B_STRIDE, ROW_MAJOR);
    }
    [[unroll]] for (uint i = 0u; i < DOWN; i++) {
        coopMatLoad(left[half_step][i], a_step, (top + i * SIDE) * A_STRIDE + half_step * SIDE / 8u, A_STRIDE, ROW_MAJOR);
    }
}

void multiply_row(uint half_step, uint i) {
    [[unroll]] for (uint j = 0u; j < ACROSS; j++) {
        own[i][j] = coopMatMulAdd(left[half_step][i], right[half_step][j], own[i][j]);
    }
}

void store(Sum sum, uint matrix, uint row, uint column) {
    uint at = (matrix * ceil_div(rows, SIDE) * SIDE + row) * columns + column;
    if (STORES_HALVES) {
        coopMatStore(HalfSum(sum), sums, at / 8u, columns / 8u, ROW_MAJOR);
    } else {
        coopMatStore(sum, sums, at / 4u, columns / 4u, ROW_MAJOR);
    }
}

// A subgroup that is left without a part helps to fetch, and repeats another's sums without storing them.
void multiply_part(Tile tile, uint part) {
    uint top = part % PARTS / PARTS_ACROSS * PART_ROWS, side = part % PARTS_ACROSS * PART_COLUMNS;
    [[unroll]] for (uint i = 0u; i < DOWN; i++) {
        [[unroll]] for (uint j = 0u; j < ACROSS; j++) own[i][j] = Sum(0.0);
    }

    uint last = tile.end - STEP;  // past the end this step is fetched again, which is quicker than a branch
    fetch(tile.start);
    share();
    fetch(min(tile.start + STEP, last));
    barrier();
    load(0u, top, side);
    [[dont_unroll]] for (uint start = tile.start; start < tile.end; start += STEP) {
        load(1u, top, side);
        [[unroll]] for (uint i = 0u; i < DOWN; i++) multiply_row(0u, i);
        barrier();
        share();
        fetch(min(start + 2u * STEP, last));
        [[unroll]] for (uint i = 0u; i < DOWN / 2u; i++) multiply_row(1u, i);
        barrier();
        load(0u, top, side);
        [[unroll]] for (uint i = DOWN / 2u; i < DOWN; i++) multiply_row(1u, i);
    }

    [[unroll]] for (uint i = 0u; i < DOWN; i++) {
        [[unroll]] for (uint j = 0u; j < ACROSS; j++) {
            uint row = tile.row + top + i * SIDE, column = tile.column + side + j * SIDE;
            if (part < PARTS && row < rows && column < columns) store(own[i][j], tile.sums_matrix, row, column);
        }
    }
}

void main() {
    Tile tile = tile_at(gl_WorkGroupID.x, TILE_ROWS, TILE_COLUMNS, 8u);
    find_places(tile);
    [[dont_unroll]] for (uint first = 0u; first < PARTS; first += gl_NumSubgroups) {
        multiply_part(tile, first + gl_SubgroupID);
        barrier();
    }
}
