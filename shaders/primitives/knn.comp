#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The K nearest points of each target, nearest first. Where there are too few, the rest have the index -1 and an
// infinite distance.
//
// An invocation has one target, and targets come along a curve, so that neighbours walk the tree together. The best so
// far are a sorted list in registers or, beyond 32, a heap. The tree may be searched a branch at a launch: then the
// outputs hold that list or heap between launches. Launch an invocation a target.

layout(local_size_x = 128) in;

#include "points.glsl"
#include "tree.glsl"

layout(constant_id = 0) const uint K = 1u;
layout(constant_id = 1) const bool WIDE = false;

layout(binding = 1) readonly buffer Order { uint order[]; };  // of the targets, which are `points`
layout(binding = 2) readonly buffer Sorted { uvec4 sorted[]; };
layout(binding = 3) readonly buffer Remainders { vec4 remainders[]; };
layout(binding = 4) readonly buffer Boxes { uvec4 boxes[]; };
layout(binding = 5) buffer Distances { uint distances[]; };  // floats
layout(binding = 6) buffer Indices { uint indices[]; };      // ints
layout(push_constant) uniform Arguments {
    uint count, axes, width;  // of the targets
    uint root, leaves, is_first, is_last;
    float reach_squared;
};

const bool IS_HEAP = K > 32u;

uvec2 best[K], worst;

void accept(uvec2 rank);

#include "search.glsl"

// Puts `rank` in the place of the top of the heap's first `size`.
void sink(uvec2 rank, uint size) {
    uint at = 0u, child = 1u;
    while (child < size) {
        child += uint(precedes(best[child], best[min(child + 1u, size - 1u)]));
        bool goes_on = precedes(rank, best[child]);
        if (goes_on) best[at] = best[child];
        at = goes_on ? child : at;
        child = goes_on ? 2u * child + 1u : size;
    }
    best[at] = rank;
}

void accept(uvec2 rank) {
    if (IS_HEAP) {
        sink(rank, K);
    } else {
        bool moves = true;
        // It counts up, since lavapipe 22.3 does not unroll this loop when it counts down, and then runs out of turns.
        [[unroll]] for (uint turn = 1u; turn < K; turn++) {
            uint i = K - turn;
            bool next_moves = precedes(rank, best[i - 1u]);
            best[i] = next_moves ? best[i - 1u] : moves ? rank : best[i];
            moves = next_moves;
        }
        best[0] = moves ? rank : best[0];
    }
    worst = best[IS_HEAP ? 0u : K - 1u];
}

void load(uint i, uint row) {
    best[i] = uvec2(floatBitsToUint(reach_squared), NONE);
    if (is_first == 0u) best[i] = uvec2(distances[row + i], indices[row + i]);
}

void store(uint i, uint row) {
    uint finished = best[i].y == NONE ? INFINITE_BITS : floatBitsToUint(sqrt(uintBitsToFloat(best[i].x)));
    distances[row + i] = is_last != 0u ? finished : best[i].x;
    indices[row + i] = best[i].y;
}

void main() {
    if (gl_GlobalInvocationID.x >= count) return;
    uint own = order[gl_GlobalInvocationID.x], row = own * K;
    if (IS_HEAP) for (uint i = 0u; i < K; i++) load(i, row);
    else [[unroll]] for (uint i = 0u; i < K; i++) load(i, row);
    worst = best[IS_HEAP ? 0u : K - 1u];

    vec3 target = coordinates(own * width, axes), remainder = vec3(0.0);
    if (WIDE) remainder = coordinates(own * width + axes, axes);
    uint start = root;
    if (is_first != 0u && reach_squared > 0.0) start = likeliest_leaf(target, root, leaves);
    search(target, remainder, is_finite(target) ? start : 0u, root, leaves);

    if (IS_HEAP) {
        for (uint size = is_last != 0u ? K - 1u : 0u; size > 0u; size--) {
            uvec2 top = best[0];
            sink(best[size], size);
            best[size] = top;
        }
        for (uint i = 0u; i < K; i++) store(i, row);
    } else {
        [[unroll]] for (uint i = 0u; i < K; i++) store(i, row);
    }
}
