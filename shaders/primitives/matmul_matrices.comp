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
// The group walks the depth in steps, and fetches the next step's halves into registers while it multiplies this
// step's from shared memory. The depth is whole steps, and the columns whole matrices. The sums have room for whole
// matrices of rows too. A tile that hangs over an edge reads the last row or column again.

#include "matmul.glsl"

layout(constant_id = 0) const uint GROUP = 128;
layout(constant_id = 1) const uint TILE_ROWS = 128;
layout(constant_id = 2) const uint TILE_COLUMNS = 128;
layout(constant_id = 3) const uint PART_ROWS = 64;
layout(constant_id = 4) const uint PART_COLUMNS = 64;
layout(constant_id = 5) const uint STEP = 32;
layout(constant_id = 6) const uint STAGES = 1;  // steps that shared memory holds; with two, a step takes one barrier
layout(constant_id = 7) const bool STORES_HALVES = true;
layout(local_size_x = 128, local_size_x_id = 0) in;

// A vector is eight halves, or four floats.
layout(binding = 0) readonly buffer A { uvec4 a[]; };
layout(binding = 1) readonly buffer B { uvec4 b[]; };
layout(binding = 2) writeonly buffer Sums { uvec4 sums[]; };

const uint SIDE = 16u;  // of a cooperative matrix
#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define HalfSum coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor

const uint PARTS_ACROSS = TILE_COLUMNS / PART_COLUMNS, PARTS = TILE_ROWS / PART_ROWS * PARTS_ACROSS;
const uint DOWN = PART_ROWS / SIDE, ACROSS = PART_COLUMNS / SIDE;      // matrices in a part
const uint A_WIDTH = STEP / 8u, B_WIDTH = TILE_COLUMNS / 8u;           // vectors in a row of a step
const uint A_STRIDE = STAGES * A_WIDTH + 1u, B_STRIDE = B_WIDTH + 1u;  // odd, to spread a matrix over the banks
const uint A_VECTORS = TILE_ROWS * A_WIDTH, B_VECTORS = STEP * B_WIDTH;
const uint A_FETCHES = (A_VECTORS + GROUP - 1u) / GROUP, B_FETCHES = (B_VECTORS + GROUP - 1u) / GROUP;

shared uvec4 a_steps[TILE_ROWS * A_STRIDE];
shared uvec4 b_steps[STAGES * STEP * B_STRIDE];

uint a_places[A_FETCHES], b_places[B_FETCHES];
uvec4 a_fetched[A_FETCHES], b_fetched[B_FETCHES];

// Which of a step's vectors an invocation fetches.
uint vector_of(uint fetch) { return fetch * GROUP + gl_LocalInvocationIndex; }

// The rows of a are shuffled within each eight, so that eight neighbours store into different banks.
uint a_row_of(uint fetch) {
    uint row = vector_of(fetch) / A_WIDTH, together = max(8u / A_WIDTH, 1u);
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

void share(uint stage) {
    [[unroll]] for (uint i = 0u; i < A_FETCHES; i++) {
        uint at = a_row_of(i) * A_STRIDE + stage * A_WIDTH + vector_of(i) % A_WIDTH;
        if (A_VECTORS % GROUP == 0u || vector_of(i) < A_VECTORS) a_steps[at] = a_fetched[i];
    }
    [[unroll]] for (uint i = 0u; i < B_FETCHES; i++) {
        uint at = (stage * STEP + vector_of(i) / B_WIDTH) * B_STRIDE + vector_of(i) % B_WIDTH;
        if (B_VECTORS % GROUP == 0u || vector_of(i) < B_VECTORS) b_steps[at] = b_fetched[i];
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
void multiply(Tile tile, uint part) {
    uint top = part % PARTS / PARTS_ACROSS * PART_ROWS, side = part % PARTS_ACROSS * PART_COLUMNS;
    Sum own[DOWN][ACROSS];
    [[unroll]] for (uint i = 0u; i < DOWN; i++) {
        [[unroll]] for (uint j = 0u; j < ACROSS; j++) own[i][j] = Sum(0.0);
    }

    fetch(tile.start);
    uint stage = 0u;
    [[dont_unroll]] for (uint start = tile.start; start < tile.end; start += STEP) {
        if (STAGES == 1u) barrier();
        share(stage);
        barrier();
        if (start + STEP < tile.end) fetch(start + STEP);
        [[unroll]] for (uint k = 0u; k < STEP / SIDE; k++) {
            uint at_depth = stage * STEP + k * SIDE;
            Right right[ACROSS];
            [[unroll]] for (uint j = 0u; j < ACROSS; j++) {
                coopMatLoad(right[j], b_steps, at_depth * B_STRIDE + (side + j * SIDE) / 8u, B_STRIDE, ROW_MAJOR);
            }
            [[unroll]] for (uint i = 0u; i < DOWN; i++) {
                Left left;
                coopMatLoad(left, a_steps, (top + i * SIDE) * A_STRIDE + at_depth / 8u, A_STRIDE, ROW_MAJOR);
                [[unroll]] for (uint j = 0u; j < ACROSS; j++) own[i][j] = coopMatMulAdd(left, right[j], own[i][j]);
            }
        }
        stage = (stage + 1u) % STAGES;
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
        multiply(tile, first + gl_SubgroupID);
        barrier();
    }
}
