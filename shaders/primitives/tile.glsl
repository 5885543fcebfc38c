// What reduce.comp and scan.comp share: combining words, and a tile of 4096 words read as four vectors an invocation.

#include "../common/denormals.glsl"
#include "operation.glsl"

layout(local_size_x = 256) in;

const uint TILE = 4096u;

// As IEEE 754 has it, on any device. A denormal is lost in the rounding of a sum with 2^-100 or more.
uint float_sum(uint a, uint b) {
    if (max(a & ~SIGN_BIT, b & ~SIGN_BIT) < floatBitsToUint(two_to(-100))) return shrunk(magnified(a) + magnified(b));
    return floatBitsToUint(uintBitsToFloat(a) + uintBitsToFloat(b));
}

uint combine(uint a, uint b) {
    if (OPERATION == 0) return KIND == 2 ? float_sum(a, b) : a + b;
    bool less = KIND == 0 ? a < b : KIND == 1 ? int(a) < int(b) : to_ordered(a) < to_ordered(b);
    return less == (OPERATION == 1) ? a : b;
}

uvec4 combine(uvec4 a, uvec4 b) {
    return uvec4(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w));
}

uint vector_of(uint quarter) { return gl_WorkGroupID.x * (TILE / 4u) + quarter * 256u + gl_LocalInvocationIndex; }

bool is_whole_tile(uint count) { return count - gl_WorkGroupID.x * TILE >= TILE; }

void load_tile(out uvec4 v[4], uint count) {
    if (is_whole_tile(count)) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) v[i] = source_vectors[vector_of(i)];
    } else {
        [[unroll]] for (uint i = 0u; i < 16u; i++) {
            uint at = 4u * vector_of(i / 4u) + i % 4u, word = source[min(at, count - 1u)];
            v[i / 4u][i % 4u] = at < count ? word : identity();
        }
    }
    if (OPERATION == 3) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) v[i] &= ~SIGN_BIT;
    }
    if (KIND == 2 && OPERATION != 0) {
        [[unroll]] for (uint i = 0u; i < 16u; i++) {
            v[i / 4u][i % 4u] = is_nan(v[i / 4u][i % 4u]) ? identity() : v[i / 4u][i % 4u];
        }
    }
}
