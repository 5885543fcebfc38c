// The products of tall_product.glsl. A group has a tile of 128 by 64, and an invocation 8 by 4 of that. The next slices
// are loaded while the last are multiplied. Launch (256 invocations a tile, panels).

layout(local_size_x = 256) in;

#include "tall_product.glsl"

shared REAL lefts[8 * 128], rights[8 * 64];

void main() {
    uint lane = gl_LocalInvocationIndex, top = gl_WorkGroupID.x * 128u, panel = first_panel + gl_WorkGroupID.y;
    if (is_lower != 0u && top + 128u <= 64u * panel) return;
    uint left_at = (first_column + lane / 128u) * stride + top + lane % 128u;
    uint right_at = factor_start + 64u * gl_WorkGroupID.y + lane / 64u * factor_stride + lane % 64u;
    REAL sums[8][4], next[6];
    [[unroll]] for (uint i = 0u; i < 32u; i++) sums[i / 4u][i % 4u] = 0.0;
    [[unroll]] for (uint i = 0u; i < 4u; i++) next[i] = tall[left_at + 2u * i * stride];
    [[unroll]] for (uint i = 0u; i < 2u; i++) next[4u + i] = factor[right_at + 4u * i * factor_stride];
    [[dont_unroll]] for (uint done = 0u; done < depth; done += 8u) {
        barrier();
        [[unroll]] for (uint i = 0u; i < 4u; i++) lefts[lane + 256u * i] = next[i];
        [[unroll]] for (uint i = 0u; i < 2u; i++) rights[lane + 256u * i] = next[4u + i];
        uint ahead = min(done + 8u, depth - 8u);
        [[unroll]] for (uint i = 0u; i < 4u; i++) next[i] = tall[left_at + (ahead + 2u * i) * stride];
        [[unroll]] for (uint i = 0u; i < 2u; i++) next[4u + i] = factor[right_at + (ahead + 4u * i) * factor_stride];
        barrier();
        [[unroll]] for (uint slice = 0u; slice < 8u; slice++) {
            REAL right[4];
            [[unroll]] for (uint j = 0u; j < 4u; j++) right[j] = rights[slice * 64u + lane / 16u * 4u + j];
            [[unroll]] for (uint i = 0u; i < 8u; i++) {
                REAL left = lefts[slice * 128u + lane % 16u + 16u * i];
                [[unroll]] for (uint j = 0u; j < 4u; j++) sums[i][j] += left * right[j];
            }
        }
    }
    memoryBarrierBuffer();
    barrier();
    [[unroll]] for (uint i = 0u; i < 32u; i++) {
        uint at = (64u * panel + lane / 16u * 4u + i / 8u) * stride + top + lane % 16u + 16u * (i % 8u);
        tall[at] = is_scaling != 0u ? sums[i % 8u][i / 8u] : tall[at] - sums[i % 8u][i / 8u];
    }
}
