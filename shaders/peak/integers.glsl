// The body of the integer peaks, whose shaders define `product`.
//
// A compiler may reorder integer arithmetic at will, and could merge steps of v = v * a + b. So a chain is a pair, of
// which each gains the product of the other with itself in turn. That is not linear, and it can be undone, so a step
// that is left out or wrong shows in the result.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer X { uvec2 x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Arguments { uint rounds, count; };

const uint CHAINS = 8, STEPS = 16;  // a step has two products

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uint left[CHAINS], right[CHAINS];
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) {
        left[chain] = x[i].x + chain;
        right[chain] = x[i].y;
    }
    [[dont_unroll]] for (uint turn = 0u; turn < rounds; turn++) {
        [[unroll]] for (uint step = 0u; step < STEPS; step++) {
            [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) left[chain] += product(right[chain]);
            [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) right[chain] += product(left[chain]);
        }
    }
    uint sum = 0u;
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) sum += left[chain] ^ right[chain];
    y[i] = sum;
}
