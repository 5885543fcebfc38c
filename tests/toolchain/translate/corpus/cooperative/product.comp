#version 450
// d = a · b + c, where a has `steps` tiles side by side and b as many below each other.
//
// A, B and C are the elements' types. The factors lie in arrays of FACTORS_IN and the sums in arrays of SUMS_IN, in
// which starts and strides are counted. With STAGED, every matrix passes through shared memory.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

#ifndef SATURATION
#define SATURATION 0
#endif

layout(constant_id = 4) const int A_LAYOUT = BY_ROWS;
layout(constant_id = 5) const int B_LAYOUT = BY_ROWS;
layout(constant_id = 6) const int C_LAYOUT = BY_ROWS;
layout(constant_id = 7) const uint ROOM = 1;

layout(binding = 0, scalar) readonly buffer BufferA { FACTORS_IN a[]; };
layout(binding = 1, scalar) readonly buffer BufferB { FACTORS_IN b[]; };
layout(binding = 2, scalar) readonly buffer BufferC { SUMS_IN c[]; };
layout(binding = 3, scalar) buffer BufferD { SUMS_IN d[]; };
layout(push_constant) uniform Places { uint start, a_stride, b_stride, c_stride, steps, a_step, b_step; };

#ifdef STAGED
shared FACTORS_IN near_a[ROOM], near_b[ROOM];
shared SUMS_IN near_c[ROOM], near_d[ROOM];
#define NEAR(name) near_##name
#define COPY(target, source) for (uint i = gl_LocalInvocationIndex; i < ROOM; i += gl_WorkGroupSize.x) target[i] = source[i]
#else
#define NEAR(name) name
#endif

void main() {
#ifdef STAGED
    COPY(near_a, a);
    COPY(near_b, b);
    COPY(near_c, c);
    COPY(near_d, d);
    barrier();
#endif
    if (takes_part()) {
        Left(A) left;
        Right(B) right;
        Sum(C) sum;
        coopMatLoad(sum, NEAR(c), start, c_stride, C_LAYOUT);
        for (uint step = 0; step < steps; step++) {
            coopMatLoad(left, NEAR(a), start + step * a_step, a_stride, A_LAYOUT);
            coopMatLoad(right, NEAR(b), start + step * b_step, b_stride, B_LAYOUT);
            sum = coopMatMulAdd(left, right, sum, SATURATION);
        }
        coopMatStore(sum, NEAR(d), start, c_stride, C_LAYOUT);
    }
#ifdef STAGED
    barrier();
    COPY(d, near_d);
#endif
}
