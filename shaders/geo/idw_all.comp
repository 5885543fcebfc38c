#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Adds a run of the samples to each target's sums of weighted values and of weights.
//
// The samples pass through shared memory in tiles, and an invocation has four targets, as the parts of vectors. Other
// powers than 2 are taken relative to the nearest sample, so that none overflows. Tiles and runs are summed apart,
// which keeps a million small weights from being rounded away. Launch a group for each GROUP_TARGETS.

layout(local_size_x = 128) in;

layout(constant_id = 0) const uint axes = 2u;
layout(constant_id = 1) const bool IS_PLAIN = true;  // the power is 2, and there is no radius

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) readonly buffer Targets { float targets[]; };
layout(binding = 3) readonly buffer Distances { float distances[]; };  // of each target's `listed` nearest samples
layout(binding = 4) readonly buffer Powers { float powers[]; };
layout(binding = 5) readonly buffer Units { uint units[]; };
layout(binding = 6) buffer Sums { vec2 sums[]; };
layout(push_constant) uniform Arguments {
    uvec2 radius;  // float64
    uint count, listed, first, end;
};

#include "idw.glsl"

const uint GROUP_TARGETS = 4u * 128u;

// The rounded place and the value; then the remainder and the square of the reach, which is 1 in a plain sum and 0
// where there is no sample.
shared vec4 tile[128][2];

void main() {
    uint lane = gl_LocalInvocationIndex;
    uvec4 own = gl_WorkGroupID.x * GROUP_TARGETS + lane + uvec4(0, 128, 256, 384);
    float reach = reach_of(radius);
    mat3x4 rounded, remainder;
    vec4 nearest, exponent, weighted = vec4(0.0), weights = vec4(0.0);
    [[unroll]] for (int i = 0; i < 4; i++) {
        uint target = min(own[i], count - 1u);
        Site site = SITE(targets, target);
        [[unroll]] for (int axis = 0; axis < 3; axis++) {
            rounded[axis][i] = site.rounded[axis];
            remainder[axis][i] = site.remainder[axis];
        }
        nearest[i] = distances[target * listed] * distances[target * listed];
        exponent[i] = 0.5 * powers[target];
    }
    for (uint start = first; start < end; start += 128u) {
        uint index = min(start + lane, end - 1u);
        Site site = SITE(samples, index);
        barrier();
        // A place past the end, or of a sample that is left out, is far from any target, and does not count.
        bool is_sample = start + lane < end && (floatBitsToUint(site.rounded.x) & 0x7fffffffu) < 0x7f800000u;
        tile[lane][0] = is_sample ? vec4(site.rounded, values[index]) : vec4(1e18, 0.0, 0.0, 0.0);
        tile[lane][1] = is_sample ? vec4(site.remainder, IS_PLAIN ? 1.0 : reach * reach) : vec4(0.0);
        barrier();
        vec4 tile_weighted = vec4(0.0), tile_weights = vec4(0.0);
        [[dont_unroll]] for (uint batch = 0u; batch < 128u; batch += 8u) {
            [[unroll]] for (uint j = 0u; j < 8u; j++) {
                vec4 place = tile[batch + j][0], rest = tile[batch + j][1], square;
                [[unroll]] for (uint axis = 0u; axis < axes; axis++) {
                    precise vec4 d = (rounded[axis] - place[axis]) + (remainder[axis] - rest[axis]);
                    square = axis == 0u ? d * d : fma(d, d, square);
                }
                vec4 weight = inversesqrt(square);
                if (IS_PLAIN) weight *= weight;
                else weight = mix(vec4(0.0), exp2(exponent * log2(nearest * weight * weight)),
                    lessThanEqual(square, vec4(rest.w)));
                tile_weighted += weight * place.w;
                tile_weights += IS_PLAIN ? weight * rest.w : weight;
            }
        }
        weighted += tile_weighted;
        weights += tile_weights;
    }
    [[unroll]] for (int i = 0; i < 4; i++) {
        if (own[i] < count) sums[own[i]] += vec2(weighted[i], weights[i]);
    }
}
