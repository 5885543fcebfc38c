#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One stable round of a radix sort, for any GPU.
//
// The group first sorts its tile by the digit, so that it writes in runs. What it sorts are tags, each a digit and the
// place that it came from, by one half of the digit and then the other. An invocation counts its 15 tags in the
// nibbles of two registers, which needs neither atomics nor subgroups and takes the same time for any keys.
// Launch 256 invocations a tile.

layout(local_size_x = 256) in;

const uint EACH = 15u, TILE = 256u * EACH;

#include "sort_round.glsl"
#include "../common/group_scan.glsl"

shared uint tile[TILE];  // in turn: tags, counters, keys and values

// Where an invocation's key lies, when neighbours read neighbouring words.
uint striped(uint i) { return i * 256u + gl_LocalInvocationIndex; }

uint padded(uint i) { return i + i / 32u; }

// Sorts the tile's tags by the four bits from `bit` on.
void split(uint bit) {
    uint lane = gl_LocalInvocationIndex, tags[EACH], low = 0u, high = 0u;
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        uint tag = tile[lane * EACH + i], nibble = (tag >> bit & 7u) * 4u;
        bool is_high = (tag >> bit & 8u) != 0u;
        tags[i] = tag | ((is_high ? high : low) >> nibble) << 28;  // with its rank among this invocation's
        low += is_high ? 0u : 1u << nibble;
        high += is_high ? 1u << nibble : 0u;
    }
    barrier();
    // Counters as [digit % 8][invocation], with digit / 8 choosing the half of the word.
    [[unroll]] for (uint i = 0u; i < 8u; i++) {
        tile[padded(striped(i))] = (low >> 4u * i & 15u) | (high >> 4u * i & 15u) << 16;
    }
    barrier();
    uint before[8], sum = 0u, total;
    [[unroll]] for (uint i = 0u; i < 8u; i++) {
        before[i] = sum;
        sum += tile[padded(lane * 8u) + i];
    }
    uint start = group_scan(sum, total);
    [[unroll]] for (uint i = 0u; i < 8u; i++) tile[padded(lane * 8u) + i] = start + before[i] + (total << 16);
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        uint digit = tags[i] >> bit, counter = tile[padded(lane) + (digit & 7u) * 264u];
        uint place = (counter >> (digit & 8u) * 2u) + (tags[i] >> 28);
        tags[i] = (tags[i] & 0xfffffu) | place << 20;
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) tile[tags[i] >> 20] = tags[i] & 0xfffffu;
    barrier();
}

void main() {
    uint lane = gl_LocalInvocationIndex, first = gl_WorkGroupID.x * TILE, size = min(count - first, TILE), own[EACH];
    [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = keys[first + min(striped(i), size - 1u)];
    uvec2 others = count_others(lane);
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        tile[striped(i)] = (striped(i) < size ? digit_of(own[i]) : 255u) << 12 | striped(i);
    }
    barrier();
    [[dont_unroll]] for (uint bit = 12u; bit < 20u; bit += 4u) split(bit);

    uint tags[EACH], total;
    [[unroll]] for (uint i = 0u; i < EACH; i++) tags[i] = tile[striped(i)];
    uint offset = others.x + group_scan(others.y, total);  // from a place in the tile to one in the whole, for a digit
    barrier();
    scan_rows[lane] = offset;
    [[unroll]] for (uint i = 0u; i < EACH; i++) tile[striped(i)] = own[i];
    if (carrying == 1u) {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = values[first + min(striped(i), size - 1u)];
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        if (striped(i) < size) sorted_keys[scan_rows[tags[i] >> 12] + striped(i)] = tile[tags[i] & 4095u];
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) tile[striped(i)] = carrying == 1u ? own[i] : first + striped(i);
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        if (striped(i) < size && carrying != 0u) {
            sorted_values[scan_rows[tags[i] >> 12] + striped(i)] = tile[tags[i] & 4095u];
        }
    }
}
