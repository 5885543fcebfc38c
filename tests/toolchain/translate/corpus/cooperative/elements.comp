#version 450
// All that is done with matrices between loading and storing them. Each result goes to a tile of its own in `y`.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#extension GL_KHR_shader_subgroup_arithmetic : require

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(binding = 2) writeonly buffer Totals { float total; uint count; };
layout(push_constant) uniform Choices { uint which; };

layout(constant_id = 9) const uint LENGTH = 1;  // build.py makes this the length of a matrix
const Sum(float) THREES = Sum(float)(3.0);
const Sum(float16_t) HALVES = Sum(float16_t)(0.5);
struct Pair { Sum(float) wide; Sum(float16_t) narrow[2]; };

void put(uint tile, Sum(float) result) { coopMatStore(result, y, tile * M * N, N, BY_ROWS); }

void negate(inout Sum(float16_t) matrix) { matrix = -matrix; }

void main() {
    if (!takes_part()) return;
    Sum(float) p, q;
    coopMatLoad(p, x, 0, N, BY_ROWS);
    coopMatLoad(q, x, M * N, M, BY_COLUMNS);
    put(0, (p + q) * p - q * 2.0 + THREES / Sum(float)(4.0));

    Pair pair;
    pair.wide = Sum(float)(float(which));
    pair.narrow[0] = Sum(float16_t)(p);
    pair.narrow[1] = Sum(float16_t)(q) * HALVES;
    negate(pair.narrow[which]);
    put(1, Sum(float)(pair.narrow[0] + pair.narrow[1]) + pair.wide);

    Sum(int) whole = Sum(int)(p) * 7 - Sum(int)(q);
    put(2, Sum(float)(-whole / Sum(int)(3)) + Sum(float)(Sum(uint)(p * p) / Sum(uint)(2)));

    Sum(float16_t) narrow = Sum(float16_t)(p);
    for (int i = 0; i < narrow.length(); i++) narrow[i] = max(narrow[i], float16_t(q[i]));
    put(3, Sum(float)(narrow));

    Sum(float) power = p;
    for (uint turn = 0; turn <= which; turn++) power = turn == 1 ? power * q : power + p;
    put(4, power);

    float own[LENGTH + 1];
    own[0] = 0.0;
    for (int i = 0; i < p.length(); i++) own[i + 1] = own[i] + p[i];
    total = subgroupAdd(own[own.length() - 1]);
    count = subgroupAdd(uint(p.length()));
}
