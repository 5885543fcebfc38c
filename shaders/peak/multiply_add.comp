#version 450
#extension GL_EXT_control_flow_attributes : require

// Nothing but multiply-adds of doubles, or of pairs of halves, as engine/fma.comp has those of floats.
//
// An invocation takes CHAINS values near its element of x, each through `rounds` * STEPS steps of v = v * a + b, and
// writes their sum. The chains are independent, so that none waits for its last result.
//
// build peak/float16: HALVES=1
// build peak/float64

#ifdef HALVES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define Value f16vec2
#define Argument vec2  // one half that served for both would keep NVIDIA's compilers to one of two pipelines
#define Sum float
#define START(first, chain) f16vec2(first + float(chain), first - float(2 * chain))
#define TOTAL(value) (float(value.x) + float(value.y))
#else
#define Value double
#define Argument double
#define Sum double
#define START(first, chain) (double(first) + double(chain))
#define TOTAL(value) value
#endif

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { Sum y[]; };
layout(push_constant) uniform Arguments { Argument a, b; uint rounds, count; };

const int CHAINS = 8, STEPS = 32;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    Value factor = Value(a), addend = Value(b), values[CHAINS];
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++) values[chain] = START(x[i], chain);
    [[dont_unroll]] for (uint turn = 0u; turn < rounds; turn++) {
        [[unroll]] for (int step = 0; step < STEPS; step++) {
            [[unroll]] for (int chain = 0; chain < CHAINS; chain++) values[chain] = fma(values[chain], factor, addend);
        }
    }
    Sum sum = Sum(0);
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++) sum += TOTAL(values[chain]);
    y[i] = sum;
}
