// Barriers in a branch, a loop, a switch or a function, which only the invocations from `n` on then leave early.
#version 450

layout(local_size_x = 16) in;
layout(binding = 0) buffer Y { uint y[]; };
layout(push_constant) uniform P { uint n, turns; };

layout(constant_id = 0) const int WAY = 0;

shared uint tile[16];
uint id, calls = 0u;

// The value that the invocation at the other end of the group gives.
uint mirrored(uint value) {
    barrier();
    tile[gl_LocalInvocationIndex] = value;
    barrier();
    calls++;
    return tile[15u - gl_LocalInvocationIndex];
}

uint mirrored_if_kept(inout uint sum) {
    if (turns != 0u) {
        uint other = mirrored(id);
        if (id >= n) return 7u;
        sum += other;
    }
    return 1u;
}

void main() {
    id = gl_WorkGroupID.x * 16u + gl_LocalInvocationIndex;
    uint sum = 0u;
    if (WAY == 0) {
        if (turns != 0u) {
            sum = mirrored(id);
            if (id >= n) return;
        }
    } else if (WAY == 1) {
        for (uint turn = 0u; turn < turns; turn++) {
            if (turn == 1u) continue;
            uint other = mirrored(id + turn);
            if (id >= n) continue;
            sum += other;
        }
    } else if (WAY == 2) {
        switch (turns) {
            case 3u:
                sum = mirrored(id);
                if (id >= n) break;
            case 4u:
                sum += 100u;
        }
    } else if (WAY == 3) {
        for (uint turn = 0u; turn < turns; turn++) {
            uint factor = mirrored_if_kept(sum);
            sum *= factor;
        }
    } else if (WAY == 4) {
        for (uint outer = 0u; outer < turns; outer++) {
            for (uint turn = 0u; turn <= outer; turn++) {
                uint other = mirrored(id + turn);
                // Only odd ones leave: lavapipe loses count of the barriers if a whole vector of lanes breaks out.
                if (turn == outer && id >= n && id % 2u == 1u) break;
                sum += other;
            }
        }
    } else {
        for (uint turn = 0u; turn < turns; turn++) sum += id * mirrored(id + turn);
        for (uint k = 0u; k <= id; k++) {
            if (k == n) return;
        }
    }
    y[id] = sum * 10u + calls;
}
