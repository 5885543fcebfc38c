#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

// Nothing but products of cooperative matrices that stay in registers.
//
// A tile of the result is SIDE by SIDE. It is the sum, over CHAINS right factors, of `rounds` * STEPS times the product
// of the tile's left factor with that one. Factors are DEPTH deep. The hardware multiplies M by K with K by N, so a tile
// is cut into parts of M by N, which the group's subgroups take in turn, and the depth into slices of K. The work and the
// result are thus the same on any device.
//
// build peak/matrix_float16: Factor=float16_t Sum=float
// build peak/matrix_float16_sum16: Factor=float16_t Sum=float16_t
// build peak/matrix_int8: Factor=int8_t Sum=int

const uint SIDE = 16, DEPTH = 32, CHAINS = 4, STEPS = 8, TILES_A_GROUP = 16;

layout(local_size_x = 256) in;
layout(constant_id = 0) const uint M = 16;
layout(constant_id = 1) const uint N = 16;
layout(constant_id = 2) const uint K = 16;

layout(binding = 0) readonly buffer Lefts { Factor lefts[]; };    // `left_count` of them by rows, which tiles take in turn
layout(binding = 1) readonly buffer Rights { Factor rights[]; };  // CHAINS of them, by columns
layout(binding = 2) writeonly buffer Tiles { Sum tiles[]; };
layout(push_constant) uniform Arguments { uint rounds, left_count, count; };

#define Left coopmat<Factor, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<Factor, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<Sum, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

const uint SLICES = DEPTH / K, ACROSS = SIDE / N, PARTS = SIDE / M * ACROSS;

void multiply(uint tile, uint row, uint column) {
    Left left[SLICES];
    Right right[CHAINS * SLICES];
    [[unroll]] for (uint slice = 0u; slice < SLICES; slice++) {
        uint start = (tile % left_count * SIDE + row) * DEPTH + slice * K;
        coopMatLoad(left[slice], lefts, start, DEPTH, gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) {
            start = (chain * SIDE + column) * DEPTH + slice * K;
            coopMatLoad(right[chain * SLICES + slice], rights, start, DEPTH, gl_CooperativeMatrixLayoutColumnMajor);
        }
    }
    Sums sums[CHAINS];
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) sums[chain] = Sums(0);
    [[dont_unroll]] for (uint turn = 0u; turn < rounds; turn++) {
        [[unroll]] for (uint step = 0u; step < STEPS; step++) {
            [[unroll]] for (uint slice = 0u; slice < SLICES; slice++) {
                [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) {
                    sums[chain] = coopMatMulAdd(left[slice], right[chain * SLICES + slice], sums[chain]);
                }
            }
        }
    }
    [[unroll]] for (uint chain = 1u; chain < CHAINS; chain++) sums[0] += sums[chain];
    coopMatStore(sums[0], tiles, (tile * SIDE + row) * SIDE + column, SIDE, gl_CooperativeMatrixLayoutRowMajor);
}

void main() {
    for (uint part = gl_SubgroupID; part < TILES_A_GROUP * PARTS; part += gl_NumSubgroups) {
        uint tile = gl_WorkGroupID.x * TILES_A_GROUP + part / PARTS;
        if (tile < count) multiply(tile, part % PARTS / ACROSS * M, part % ACROSS * N);
    }
}
