#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Sums for an empirical variogram: the pairs in each of 16 bins, their distances, and their squared differences.
//
// A group pairs 128 samples with up to 1024 earlier ones. Each invocation has bins of its own in shared memory, so
// there are no atomics and no float sum is long; the groups' sums are added in float64 on the host. A bin includes its
// upper edge. Launch (samples, runs of 1024 samples).

layout(local_size_x = 128) in;

#include "sites.glsl"

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) writeonly buffer Sums { float sums[]; };  // [group][bin][pairs, distance, square]
layout(push_constant) uniform Arguments {
    vec3 direction;
    float least_cosine;  // between a pair and the direction; 0 takes all
    uint count, axes, first, first_bin;
    float per_bin;  // 1 over a bin's width
};

const float SLACK = 0.9999996;  // so that a pair that is exactly on an edge stays there, however it is rounded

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
            vec3 pairs[8];  // the bin or -1, the distance from its lower edge in widths, and the square
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                vec4 other = tile[batch + j][0];
                vec3 d = way(site, Site(other.xyz, tile[batch + j][1].xyz));
                float distance = length(d), widths = distance * per_bin, whole = floor(widths * SLACK);
                bool counts = batch + j < earlier && abs(dot(d, direction)) >= least_cosine * SLACK * distance;
                pairs[j] = vec3(counts ? whole - float(first_bin) : -1.0, widths - whole,
                    (other.w - value) * (other.w - value));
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
