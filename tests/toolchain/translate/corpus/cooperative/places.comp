#version 450
// Matrices behind buffer references, in an array of blocks, in a struct and in a shared array of arrays, and with a
// stride of 0. Each subgroup computes a tile of its own.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#extension GL_EXT_buffer_reference : require

layout(buffer_reference, buffer_reference_align = 16) buffer Halves { float16_t at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Words { uvec2 at[]; };
struct Padded { uvec4 before; f16vec4 at[64]; };
layout(binding = 0) readonly buffer Factor { Padded padded[]; } factors[2];
layout(binding = 1) readonly buffer Bias { float bias[]; };
layout(push_constant) uniform References { Halves source; Words target; };

shared float16_t near[M][K + 8];

void main() {
    for (uint i = gl_LocalInvocationIndex; i < M * K; i += gl_WorkGroupSize.x) near[i / K][i % K] = source.at[i];
    barrier();
    for (uint tile = gl_SubgroupID; tile < 2; tile += gl_NumSubgroups) {
        Left(float16_t) left, same;
        Right(float16_t) right;
        Sum(float) sum;
        coopMatLoad(left, near[0], 0, K + 8, BY_ROWS);
        coopMatLoad(same, source.at, 0, K, BY_ROWS);
        coopMatLoad(right, factors[1].padded[tile].at, 0, N / 4, BY_ROWS);
        coopMatLoad(sum, bias, 0, 0, BY_ROWS);
        sum = coopMatMulAdd(left + same, right, sum);
        coopMatStore(Sum(float16_t)(sum), target.at, tile * M * N / 4, M / 4, BY_COLUMNS);
    }
}
