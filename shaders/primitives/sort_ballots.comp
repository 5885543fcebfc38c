#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require

// One stable round of a radix sort, in which subgroups rank the keys. Launch a group a tile.
//
// A strip is a subgroup, or 32 lanes of a wider one, and has a run of the tile's keys. Eight ballots tell a lane which
// of its strip hold the same digit, and a row of counters how many came before. Each 32 invocations have one row, so
// narrower strips take turns at it. The group then puts the tile in order in shared memory, so that it writes in runs.

layout(constant_id = 2) const uint GROUP = 256u;  // at least 256
layout(constant_id = 3) const uint EACH = 15u;    // keys an invocation, at least 10
layout(local_size_x = 256, local_size_x_id = 2) in;

const uint TILE = GROUP * EACH, ROWS = GROUP / 32u;

#include "sort_round.glsl"
#include "subgroups.glsl"

shared uint tile[TILE];   // in turn: the rows of counters and the subgroups' totals, the keys, and the values
shared uint shifts[256];  // for each digit, from a place in the sorted tile to one in the whole

uint strip_lanes() { return min(subgroup_lanes(), 32u); }

uint strip_lane() { return gl_SubgroupInvocationID % 32u; }

// Where in the tile an invocation's key comes from.
uint origin(uint i) { return (position() - strip_lane()) * EACH + strip_lane() + i * strip_lanes(); }

uint strip_ballot(bool vote) {
    uvec4 votes = subgroupBallot(vote);
    return gl_SubgroupSize <= 32u ? votes.x : votes[gl_SubgroupInvocationID / 32u];
}

// The mask of the strip's lanes that have this digit too.
uint peers_of(uint digit) {
    uint peers = ~0u >> 32u - strip_lanes();
    [[unroll]] for (uint bit = 0u; bit < 8u; bit++) {
        bool is_set = (digit & 1u << bit) != 0u;
        uint votes = strip_ballot(is_set);
        peers &= is_set ? votes : ~votes;
    }
    return peers;
}

void strip_barrier() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

// Counts a key of each lane. Gives the index of its counter in the high half, and in the low half the keys before it.
uint count_key(uint digit) {
    uint peers = peers_of(digit), counter = position() / 32u * 256u + digit;
    uint rank = tile[counter] + bitCount(peers & (1u << strip_lane()) - 1u);
    strip_barrier();
    if (peers >> strip_lane() == 1u) tile[counter] = rank + 1u;  // the last of them
    strip_barrier();
    return counter << 16 | rank;
}

// Turns each counter into the place of its first key in the sorted tile, and fills `shifts`. An invocation has a digit.
void scan_counters(uvec2 others) {
    uint digit = position(), totals = ROWS * 256u, in_tile = 0u;
    uvec2 before = uvec2(0u);  // keys with lower digits, in this tile and in the others
    if (digit < 256u) {
        [[unroll]] for (uint row = 0u; row < ROWS; row++) in_tile += tile[row * 256u + digit];
        uvec2 own = uvec2(in_tile, others.y), through = subgroupInclusiveAdd(own);
        before = through - own;
        if (gl_SubgroupInvocationID == subgroup_lanes() - 1u) {
            tile[totals + 2u * gl_SubgroupID] = through.x;
            tile[totals + 2u * gl_SubgroupID + 1u] = through.y;
        }
    }
    barrier();
    if (digit < 256u) {
        for (uint i = 0u; i < gl_SubgroupID; i++) before += uvec2(tile[totals + 2u * i], tile[totals + 2u * i + 1u]);
        shifts[digit] = others.x + before.y;
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            uint counted = tile[row * 256u + digit];
            tile[row * 256u + digit] = before.x;
            before.x += counted;
        }
    }
    barrier();
}

void main() {
    uint first = gl_WorkGroupID.x * TILE, size = min(count - first, TILE), own[EACH], places[EACH];
    if (size == TILE) {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = keys[first + origin(i)];
    } else {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = keys[first + min(origin(i), size - 1u)];
    }
    uvec2 others = count_others(position() % 256u);
    [[unroll]] for (uint i = 0u; i < 8u; i++) tile[i * GROUP + position()] = 0u;
    barrier();

    for (uint turn = 0u; turn < 32u / strip_lanes(); turn++) {
        if (turn == position() % 32u / strip_lanes()) {
            [[unroll]] for (uint i = 0u; i < EACH; i++) places[i] = count_key(origin(i) < size ? digit_of(own[i]) : 255u);
        }
        barrier();
    }
    scan_counters(others);
    [[unroll]] for (uint i = 0u; i < EACH; i++) places[i] = tile[places[i] >> 16] + (places[i] & 0xffffu);
    barrier();

    [[unroll]] for (uint i = 0u; i < EACH; i++) tile[places[i]] = own[i];
    if (carrying != 1u) {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = first + origin(i);
    } else if (size == TILE) {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = values[first + origin(i)];
    } else {
        [[unroll]] for (uint i = 0u; i < EACH; i++) own[i] = values[first + min(origin(i), size - 1u)];
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        uint place = i * GROUP + position(), key = tile[place];
        uint digit = digit_of(key), target = shifts[digit] + place;
        if (place < size) sorted_keys[target] = key;
        places[i] |= digit << 16;  // kept for the value, in no further register
    }
    if (carrying == 0u) return;

    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) tile[places[i] & 0xffffu] = own[i];
    barrier();
    [[unroll]] for (uint i = 0u; i < EACH; i++) {
        uint place = i * GROUP + position(), value = tile[place], target = shifts[places[i] >> 16] + place;
        if (place < size) sorted_values[target] = value;
    }
}
