#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Inverse distance weighting from each target's `k` nearest samples or, if k is 0, from the sums of idw_all.comp.
// Launch an invocation a target.

layout(local_size_x = 256) in;

#include "sites.glsl"

layout(binding = 0) readonly buffer Values { float values[]; };
layout(binding = 1) readonly buffer Distances { float distances[]; };  // of each target's `listed` nearest samples
layout(binding = 2) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 3) readonly buffer Powers { float powers[]; };
layout(binding = 4) readonly buffer Sums { vec2 sums[]; };
layout(binding = 5) writeonly buffer Results { float results[]; };
layout(binding = 6) writeonly buffer Status { int status[]; };
layout(push_constant) uniform Arguments {
    uint count, listed, k, fewest;
    float radius, value_scale, value_shift;
};

void main() {
    uint target = gl_GlobalInvocationID.x, list = target * listed;
    if (target >= count) return;
    float nearest = distances[list], power = powers[target];
    vec2 sum = vec2(0.0);
    if (k == 0u) sum = sums[target];
    for (uint j = 0u; j < k; j++) {
        float distance = distances[list + j];
        if (distance <= radius) sum += exp2(power * log2(nearest / distance)) * vec2(values[neighbors[list + j]], 1.0);
    }
    // A target is on a sample if the square of their distance vanishes, or if one over that is about to overflow.
    bool is_on_sample = nearest < 2e-19 || (nearest < 1e-15 && !(sum.y < 1e35));
    int verdict = !(distances[list + fewest - 1u] <= radius) ? EMPTY : is_on_sample ? neighbors[list] : ESTIMATED;
    float estimate = verdict >= 0 ? values[max(verdict, 0)] : sum.x / sum.y;
    results[target] = verdict == EMPTY ? uintBitsToFloat(0x7fc00000u) : estimate * value_scale + value_shift;
    status[target] = verdict;
}
