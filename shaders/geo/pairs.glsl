// Sums for an empirical variogram: the pairs in each of 16 bins, their distances, and their squared differences.
// No float sum is long: the rows of `sums` are added in float64 on the host. A bin includes its upper edge.

#include "sites.glsl"

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) writeonly buffer Sums { float sums[]; };  // [row][bin][pairs, distance, square]
layout(push_constant) uniform Arguments {
    vec3 direction;
    float least_cosine;  // between a pair and the direction; 0 takes all
    uint count, axes, first, first_bin;
    float per_bin;  // 1 over a bin's width
};

const float SLACK = 0.9999996;  // so that a pair that is exactly on an edge stays there, however it is rounded

// The bin or -1, the distance from its lower edge in widths, and the square.
vec3 pair_of(vec3 d, float difference, bool is_new) {
    float distance = length(d), widths = distance * per_bin, whole = floor(widths * SLACK);
    bool is_along = abs(dot(d, direction)) >= least_cosine * SLACK * distance;
    return vec3(is_new && is_along ? whole - float(first_bin) : -1.0, widths - whole, difference * difference);
}
