#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Products of matrices of any size straight from the buffers, ROWS × COLUMNS sums to an invocation. This suits thin
// and small matrices, which would leave a group's tile mostly empty, and CPU drivers.
//
// Where b has few columns, LANES neighbours take a slice's elements in turn, so that they read a row of a together.
// Each of them stores sums of its own, as if it had a slice to itself.
//
// build primitives/matmul_direct
// build primitives/matmul_integers: INTEGERS=1
// build primitives/matmul_doubles: DOUBLES=1

#include "matmul.glsl"

layout(constant_id = 0) const uint GROUP = 128;
layout(constant_id = 1) const uint ROWS = 4;
layout(constant_id = 2) const uint COLUMNS = 4;
layout(constant_id = 3) const uint LANES = 1;
layout(constant_id = 4) const uint BYTES = 4;  // of a factor's element
layout(local_size_x = 128, local_size_x_id = 0) in;

#if defined(DOUBLES)
#define Word double
#define Number double
#define ELEMENT(factor, at) factor[at]
#define multiply_add fma

#elif defined(INTEGERS)  // of 32 or 64 bits, as a low and a high word. They wrap, so their sign does not matter.
#define Word uint
#define Number uvec2
#define ELEMENT(factor, at) (BYTES == 8u ? uvec2(factor[2u * (at)], factor[2u * (at) + 1u]) : uvec2(factor[at], 0u))

uvec2 multiply_add(uvec2 left, uvec2 right, uvec2 sum) {
    if (BYTES == 4u) return uvec2(left.x * right.x + sum.x, 0u);
    uint high, low, carry;
    umulExtended(left.x, right.x, high, low);
    low = uaddCarry(low, sum.x, carry);
    return uvec2(low, sum.y + high + carry + left.x * right.y + left.y * right.x);
}

#else  // floats or halves
#define Word uint
#define Number float
#define ELEMENT(factor, at) (BYTES == 2u ? from_half(factor[(at) / 2u] >> (at) % 2u * 16u) : uintBitsToFloat(factor[at]))
#define multiply_add fma

// unpackHalf2x16 may flush a denormal half, which is an ordinary float.
float from_half(uint bits) {
    float denormal = float(bits & 0x3FFu) * ((bits & 0x8000u) == 0u ? 1.0 / 16777216.0 : -1.0 / 16777216.0);
    return (bits & 0x7C00u) == 0u ? denormal : unpackHalf2x16(bits).x;
}
#endif

layout(binding = 0) readonly buffer A { Word a[]; };
layout(binding = 1) readonly buffer B { Word b[]; };
layout(binding = 2) writeonly buffer Sums { Word sums[]; };

void store(uint at, Number sum) {
#if defined(DOUBLES)
    sums[at] = sum;
#elif defined(INTEGERS)
    sums[BYTES / 4u * at] = sum.x;
    if (BYTES == 8u) sums[2u * at + 1u] = sum.y;
#else
    sums[at] = floatBitsToUint(sum);
#endif
}

void main() {
    uint lane = gl_GlobalInvocationID.x % LANES;
    Tile tile = tile_at(gl_GlobalInvocationID.x / LANES, ROWS, COLUMNS, 1u);
    if (tile.sums_matrix >= slices * matrices) return;

    // Past an edge, the last row or column is read again.
    uint a_places[ROWS], b_places[COLUMNS];
    Number own[ROWS][COLUMNS];
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        a_places[i] = (tile.a_matrix * rows + min(tile.row + i, rows - 1u)) * depth;
        [[unroll]] for (uint j = 0u; j < COLUMNS; j++) own[i][j] = Number(0);
    }
    [[unroll]] for (uint j = 0u; j < COLUMNS; j++) {
        b_places[j] = tile.b_matrix * depth * columns + min(tile.column + j, columns - 1u);
    }

    for (uint k = tile.start + lane; k < tile.end; k += LANES) {
        Number right[COLUMNS];
        [[unroll]] for (uint j = 0u; j < COLUMNS; j++) right[j] = ELEMENT(b, b_places[j] + k * columns);
        [[unroll]] for (uint i = 0u; i < ROWS; i++) {
            Number left = ELEMENT(a, a_places[i] + k);
            [[unroll]] for (uint j = 0u; j < COLUMNS; j++) own[i][j] = multiply_add(left, right[j], own[i][j]);
        }
    }

    uint matrix = lane * slices * matrices + tile.sums_matrix;
    [[unroll]] for (uint i = 0u; i < ROWS; i++) {
        [[unroll]] for (uint j = 0u; j < COLUMNS; j++) {
            uint row = tile.row + i, column = tile.column + j;
            if (row < rows && column < columns) store((matrix * rows + row) * columns + column, own[i][j]);
        }
    }
}
