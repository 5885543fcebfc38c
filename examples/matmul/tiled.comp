#version 450
#extension GL_EXT_control_flow_attributes : require

// c = a @ b for square matrices whose side is a multiple of 4.
//
// A group works out one tile of c. It goes along a and b in slices, which it stages in shared memory, and each
// invocation keeps ACROSS by DOWN blocks of 4 by 4 sums in registers. Larger tiles and more blocks save reads, but
// leave room for fewer groups at once. Where the balance lies depends on the card, and is left to the tuner.

#ifndef PREFETCH
#define PREFETCH 0  // whether the next slice is fetched into registers while this one is multiplied
#endif

layout(constant_id = 0) const uint WIDTH = 8;  // of the group
layout(constant_id = 1) const uint HEIGHT = 8;
layout(constant_id = 2) const uint ACROSS = 1;
layout(constant_id = 3) const uint DOWN = 1;
layout(constant_id = 4) const uint DEPTH = 8;  // of a slice; a multiple of 4
layout(local_size_x = 8, local_size_y = 8, local_size_x_id = 0, local_size_y_id = 1) in;

layout(binding = 0) readonly buffer A { vec4 a[]; };
layout(binding = 1) readonly buffer B { vec4 b[]; };
layout(binding = 2) writeonly buffer C { vec4 c[]; };
layout(push_constant) uniform Arguments { uint n; };

const uint GROUP = WIDTH * HEIGHT;
const uint TILE_WIDTH = WIDTH * ACROSS, TILE_HEIGHT = HEIGHT * DOWN;  // in quads
const uint A_BLOCKS = TILE_HEIGHT * (DEPTH / 4u), B_QUADS = DEPTH * TILE_WIDTH;  // in a slice
const uint A_TURNS = (A_BLOCKS + GROUP - 1u) / GROUP, B_TURNS = (B_QUADS + GROUP - 1u) / GROUP;

shared vec4 a_slice[DEPTH * TILE_HEIGHT];  // transposed, so that a quad holds four rows
shared vec4 b_slice[B_QUADS];

vec4 a_fetched[4u * A_TURNS], b_fetched[B_TURNS];

// This invocation's share of the slice that starts at `first`, with zeros beyond the matrices.
void fetch(uint first) {
    [[unroll]] for (uint turn = 0u; turn < A_TURNS; turn++) {
        uint block = turn * GROUP + gl_LocalInvocationIndex;
        uint row = 4u * (gl_WorkGroupID.y * TILE_HEIGHT + block / (DEPTH / 4u)), k = first + 4u * (block % (DEPTH / 4u));
        bool is_inside = block < A_BLOCKS && row < n && k < n;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            a_fetched[4u * turn + i] = is_inside ? a[((row + i) * n + k) / 4u] : vec4(0.0);
        }
    }
    [[unroll]] for (uint turn = 0u; turn < B_TURNS; turn++) {
        uint quad = turn * GROUP + gl_LocalInvocationIndex;
        uint k = first + quad / TILE_WIDTH, column = 4u * (gl_WorkGroupID.x * TILE_WIDTH + quad % TILE_WIDTH);
        b_fetched[turn] = quad < B_QUADS && k < n && column < n ? b[(k * n + column) / 4u] : vec4(0.0);
    }
}

void stage() {
    [[unroll]] for (uint turn = 0u; turn < A_TURNS; turn++) {
        uint block = turn * GROUP + gl_LocalInvocationIndex, at = 4u * turn;
        mat4 columns = transpose(mat4(a_fetched[at], a_fetched[at + 1u], a_fetched[at + 2u], a_fetched[at + 3u]));
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            uint k = 4u * (block % (DEPTH / 4u)) + i;
            if (block < A_BLOCKS) a_slice[k * TILE_HEIGHT + block / (DEPTH / 4u)] = columns[i];
        }
    }
    [[unroll]] for (uint turn = 0u; turn < B_TURNS; turn++) {
        uint quad = turn * GROUP + gl_LocalInvocationIndex;
        if (quad < B_QUADS) b_slice[quad] = b_fetched[turn];
    }
}

void main() {
    uvec2 own = gl_LocalInvocationID.xy;
    vec4 sums[4u * DOWN * ACROSS];
    [[unroll]] for (uint i = 0u; i < 4u * DOWN * ACROSS; i++) sums[i] = vec4(0.0);

#if PREFETCH
    fetch(0u);
#endif
    for (uint first = 0u; first < n; first += DEPTH) {
#if !PREFETCH
        fetch(first);
#endif
        stage();
        barrier();
#if PREFETCH
        fetch(first + DEPTH);
#endif
        [[unroll]] for (uint k = 0u; k < DEPTH; k++) {
            [[unroll]] for (uint y = 0u; y < DOWN; y++) {
                vec4 left = a_slice[k * TILE_HEIGHT + y * HEIGHT + own.y];
                [[unroll]] for (uint x = 0u; x < ACROSS; x++) {
                    vec4 right = b_slice[k * TILE_WIDTH + x * WIDTH + own.x];
                    uint at = 4u * (y * ACROSS + x);
                    sums[at] += left.x * right;
                    sums[at + 1u] += left.y * right;
                    sums[at + 2u] += left.z * right;
                    sums[at + 3u] += left.w * right;
                }
            }
        }
        barrier();
    }

    [[unroll]] for (uint y = 0u; y < DOWN; y++) {
        [[unroll]] for (uint x = 0u; x < ACROSS; x++) {
            uint row = 4u * (gl_WorkGroupID.y * TILE_HEIGHT + y * HEIGHT + own.y);
            uint column = 4u * (gl_WorkGroupID.x * TILE_WIDTH + x * WIDTH + own.x);
            [[unroll]] for (uint i = 0u; i < 4u; i++) {
                if (row < n && column < n) c[((row + i) * n + column) / 4u] = sums[4u * (y * ACROSS + x) + i];
            }
        }
    }
}
