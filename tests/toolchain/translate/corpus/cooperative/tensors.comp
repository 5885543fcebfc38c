// Loads and stores through NVIDIA's tensor layouts and views. Each case leaves one matrix in y.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_NV_cooperative_matrix2 : require
#extension GL_EXT_buffer_reference : require
#include "common.glsl"

layout(constant_id = 4) const uint CLAMP = gl_CooperativeMatrixClampModeConstantNV;
layout(constant_id = 5) const bool DECODES_BOUND = false;

struct Block { float scale; int8_t steps[8]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer BlockAt { Block block; };

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(binding = 2) buffer Z { float16_t z[]; };
layout(binding = 3) readonly buffer Blocks { Block blocks[]; };
layout(push_constant) uniform Sizes { uint height, width; int top, left; };

float decode(const in BlockAt at, const in uint block[2], const in uint within[2]) {
    return at.block.scale * float(at.block.steps[within[1]]) + float(block[0]);
}

float position(const in BlockAt unused, const in uint block[2], const in uint within[2]) {
    return float(block[0] * 1000 + block[1] * 10 + within[1]);
}

void keep(uint number, Sum(float) matrix) { coopMatStore(matrix, y, number * M * N, N, BY_ROWS); }

void main() {
    if (!takes_part()) return;
    tensorLayoutNV<2, CLAMP> image = createTensorLayoutNV(2, CLAMP);
    image = setTensorLayoutClampValueNV(setTensorLayoutDimensionNV(image, height, width), floatBitsToUint(-7.0));
    Sum(float) matrix = Sum(float)(0);
    coopMatLoadTensorNV(matrix, x, 4, sliceTensorLayoutNV(image, top, M, left, N));
    keep(0, matrix);
    coopMatStoreTensorNV(Sum(float16_t)(matrix), z, 8, sliceTensorLayoutNV(image, top, M, left, N));

    coopMatLoadTensorNV(matrix, x, 0, sliceTensorLayoutNV(image, 1, N, 2, M), createTensorViewNV(2, false, 1, 0));
    keep(1, matrix);

    matrix = Sum(float)(5);
    tensorViewNV<2> clipped = setTensorViewClipNV(createTensorViewNV(2), 1, 3, 2, 4);
    coopMatLoadTensorNV(matrix, x, 0, sliceTensorLayoutNV(image, 0, 3, 0, 4), clipped);
    keep(2, matrix);

    tensorLayoutNV<1> line = setTensorLayoutStrideNV(setTensorLayoutDimensionNV(createTensorLayoutNV(1), M * N), 2);
    tensorViewNV<3, true, 2, 0, 1> box = setTensorViewDimensionsNV(createTensorViewNV(3, true, 2, 0, 1), 2, M, N / 2);
    coopMatLoadTensorNV(matrix, x, 0, line, box);
    keep(3, matrix);

    tensorLayoutNV<2> packed = setTensorLayoutBlockSizeNV(createTensorLayoutNV(2), 1, 8);
    packed = sliceTensorLayoutNV(setTensorLayoutDimensionNV(packed, M + 1, N + 8), 1, M, 0, N);
    if (DECODES_BOUND) coopMatLoadTensorNV(matrix, blocks, 4, packed, decode);
    else coopMatLoadTensorNV(matrix, blocks, 4, packed, position);
    keep(4, matrix);
}
