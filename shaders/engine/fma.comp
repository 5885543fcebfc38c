#version 450
#extension GL_EXT_control_flow_attributes : require

// Nothing but float32 multiply-adds. Its speed is the ceiling of whatever is bound by arithmetic.
//
// An invocation takes CHAINS values near its element of x, each through `rounds` * STEPS steps of v = v * a + b, and
// writes their sum. The chains are independent, so that none waits for its last result.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Arguments { float a, b; uint rounds, count; };

const int CHAINS = 16, STEPS = 32;

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    float values[CHAINS];
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++) values[chain] = x[i] + float(chain);
    [[dont_unroll]] for (uint turn = 0u; turn < rounds; turn++) {
        [[unroll]] for (int step = 0; step < STEPS; step++) {
            [[unroll]] for (int chain = 0; chain < CHAINS; chain++) values[chain] = fma(values[chain], a, b);
        }
    }
    float sum = 0.0;
    [[unroll]] for (int chain = 0; chain < CHAINS; chain++) sum += values[chain];
    y[i] = sum;
}
