#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The sums of pairs.glsl. A group pairs 128 samples with a run of earlier ones, and writes a row. Each invocation has
// bins of its own in one bank of shared memory, so there are no atomics. Launch groups for (tiles, runs).

layout(local_size_x = 128) in;

#include "pairs.glsl"

shared float bins[ROW][TILE];
shared vec4 tile[TILE][2];

void main() {
    uint lane = gl_LocalInvocationIndex, own = first + gl_GlobalInvocationID.x, run = gl_WorkGroupID.y * RUN;
    uint top = first + gl_WorkGroupID.x * TILE, index = sample_at(own);
    Site site = SITE(samples, index);
    float value = values[index];
    for (uint i = 0u; i < ROW; i++) bins[i][lane] = 0.0;
    for (uint start = run; start < min(run + RUN, top + TILE); start += TILE) {
        if (!may_pair(top, start)) continue;
        index = sample_at(start + lane);
        Site loaded = SITE(samples, index);
        barrier();
        tile[lane][0] = vec4(loaded.rounded, values[index]);
        tile[lane][1] = vec4(loaded.remainder, 0.0);
        barrier();
        uint earlier = own < count ? min(own - min(start, own), TILE) : 0u;
        for (uint batch = 0u; batch < earlier; batch += 8u) {
            vec3 pairs[8];
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                vec4 other = tile[batch + j][0];
                vec3 d = way(site, Site(other.xyz, tile[batch + j][1].xyz));
                pairs[j] = pair_of(d, other.w - value, batch + j < earlier);
            }
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                if (pairs[j].x >= 0.0 && pairs[j].x < float(BINS)) {
                    uint at = 3u * uint(pairs[j].x);
                    vec3 sum = vec3(bins[at][lane], bins[at + 1u][lane], bins[at + 2u][lane]) + vec3(1.0, pairs[j].yz);
                    [[unroll]] for (uint i = 0u; i < 3u; i++) bins[at + i][lane] = sum[i];
                }
            }
        }
    }
    barrier();
    if (lane >= ROW) return;
    float sum = 0.0;
    for (uint i = 0u; i < TILE; i++) sum += bins[lane][(lane + i) % TILE];
    sums[(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * ROW + lane] = sum;
}
