#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The sums of pairs.glsl. A group pairs 128 samples with up to 1024 earlier ones, and writes a row. Each invocation has
// bins of its own in shared memory, so there are no atomics. Launch (samples, runs of 1024 samples).

layout(local_size_x = 128) in;

#include "pairs.glsl"

shared float bins[48][129];
shared vec4 tile[128][2];

void main() {
    uint lane = gl_LocalInvocationIndex, own = first + gl_GlobalInvocationID.x, run = gl_WorkGroupID.y * 1024u;
    Site site = SITE(samples, min(own, count - 1u));
    float value = values[min(own, count - 1u)];
    for (uint i = 0u; i < 48u; i++) bins[i][lane] = 0.0;
    for (uint start = run; start < min(run + 1024u, own - lane + 128u); start += 128u) {
        uint index = min(start + lane, count - 1u);
        Site loaded = SITE(samples, index);
        barrier();
        tile[lane][0] = vec4(loaded.rounded, values[index]);
        tile[lane][1] = vec4(loaded.remainder, 0.0);
        barrier();
        uint earlier = own < count ? min(own - min(start, own), 128u) : 0u;
        for (uint batch = 0u; batch < earlier; batch += 8u) {
            vec3 pairs[8];
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                vec4 other = tile[batch + j][0];
                vec3 d = way(site, Site(other.xyz, tile[batch + j][1].xyz));
                pairs[j] = pair_of(d, other.w - value, batch + j < earlier);
            }
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                if (pairs[j].x >= 0.0 && pairs[j].x < 16.0) {
                    uint at = 3u * uint(pairs[j].x);
                    vec3 sum = vec3(bins[at][lane], bins[at + 1u][lane], bins[at + 2u][lane]) + vec3(1.0, pairs[j].yz);
                    [[unroll]] for (uint i = 0u; i < 3u; i++) bins[at + i][lane] = sum[i];
                }
            }
        }
    }
    barrier();
    if (lane >= 48u) return;
    float sum = 0.0;
    for (uint i = 0u; i < 128u; i++) sum += bins[lane][i];
    sums[(gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 48u + lane] = sum;
}
