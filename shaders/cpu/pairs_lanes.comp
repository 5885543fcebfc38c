#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// geo/pairs.comp for lavapipe. An invocation pairs 8 samples with a run of earlier ones, and writes a row. Each
// pair goes to every bin, as itself or as zeros, which is quicker than an index. Launch groups for (tiles, runs).

layout(local_size_x = 16) in;

#include "../geo/pairs.glsl"

void main() {
    uint own = first + 8u * gl_GlobalInvocationID.x, run = gl_WorkGroupID.y * RUN;
    Site sites[8];
    float own_values[8], bins[ROW][8];
    [[unroll]] for (uint i = 0u; i < 8u; i++) {
        uint index = sample_at(own + i);
        sites[i] = SITE(samples, index);
        own_values[i] = values[index];
        [[unroll]] for (uint j = 0u; j < ROW; j++) bins[j][i] = 0.0;
    }
    uint end = min(min(run + RUN, own + 7u), count);
    [[dont_unroll]] for (uint place = run; place < end; place++) {
        if (place % TILE == 0u) {
            while (place < end && !may_pair(first + TILE * gl_WorkGroupID.x, place)) place += TILE;
        }
        uint index = sample_at(place);
        Site other = SITE(samples, index);
        float value = values[index], places[8], pasts[8], squares[8];
        [[unroll]] for (uint i = 0u; i < 8u; i++) {
            bool is_new = place < min(own + i, end) && own + i < count;
            vec3 pair = pair_of(way(sites[i], other), value - own_values[i], is_new);
            places[i] = pair.x, pasts[i] = pair.y, squares[i] = pair.z;
        }
        [[unroll]] for (uint bin = 0u; bin < BINS; bin++) {
            [[unroll]] for (uint i = 0u; i < 8u; i++) {
                bool is_in = places[i] == float(bin);
                bins[3u * bin][i] += is_in ? 1.0 : 0.0;
                bins[3u * bin + 1u][i] += is_in ? pasts[i] : 0.0;
                bins[3u * bin + 2u][i] += is_in ? squares[i] : 0.0;
            }
        }
    }
    uint row = gl_WorkGroupID.y * gl_NumWorkGroups.x * 16u + gl_GlobalInvocationID.x;
    [[unroll]] for (uint j = 0u; j < ROW; j++) {
        float sum = 0.0;
        [[unroll]] for (uint i = 0u; i < 8u; i++) sum += bins[j][i];
        sums[row * ROW + j] = sum;
    }
}
