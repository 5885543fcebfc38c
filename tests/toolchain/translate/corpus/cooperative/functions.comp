// NVIDIA's functions on a matrix: for each element, reductions, a change of use, and the transpose.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_NV_cooperative_matrix2 : require
#include "common.glsl"

#define Square coopmat<float, SCOPE, M, M, gl_MatrixUseAccumulator>

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(binding = 2) buffer Visits { uint visits[]; };

float add(const in float a, const in float b) { return a + b; }
float larger(const in float a, const in float b) { return max(a, b); }

float visit(const in uint row, const in uint column, const in float own, const in float other, const in float gain) {
    visits[row * N + column] = row * 100 + column + 1;
    return own * gain + other;
}

void keep(uint number, Sum(float) matrix) { coopMatStore(matrix, y, number * M * N, N, BY_ROWS); }

void main() {
    if (!takes_part()) return;
    Sum(float) matrix, result;
    coopMatLoad(matrix, x, 0, N, BY_ROWS);
    coopMatReduceNV(result, matrix, gl_CooperativeMatrixReduceRowNV, add);
    keep(0, result);
    coopMatPerElementNV(result, matrix, visit, result, 3.0);
    keep(1, result);
    coopMatReduceNV(result, matrix, gl_CooperativeMatrixReduceColumnNV, larger);
    keep(2, result);
    coopMatReduceNV(result, matrix, gl_CooperativeMatrixReduceRowAndColumnNV, add);
    keep(3, result);

    const uint HALF_M = M / 2, HALF_N = N / 2;
    coopmat<float, SCOPE, HALF_M, HALF_N, gl_MatrixUseAccumulator> pooled;
    coopMatReduceNV(pooled, matrix, gl_CooperativeMatrixReduce2x2NV, add);
    coopMatStore(pooled, y, 4 * M * N, N, BY_ROWS);

    // The matrix times its own transpose.
    coopmat<float16_t, SCOPE, N, M, gl_MatrixUseB> right;
    coopMatTransposeNV(right, Sum(float16_t)(matrix));
    Square square = Square(0);
    square = coopMatMulAdd(coopmat<float16_t, SCOPE, M, N, gl_MatrixUseA>(matrix), right, square);
    coopMatStore(square, y, 5 * M * N, N, BY_ROWS);
}
