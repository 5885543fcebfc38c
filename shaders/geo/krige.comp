#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Kriging from each target's nearest samples.
//
// Everything is taken as an increment from the nearest sample. That disposes of the unknown mean, makes the matrix
// positive definite for any variogram, and keeps float32's digits for what differs between close samples. The symmetric
// matrix has a row for each other sample, each term of the drift, the target and the values. Eliminating all but the
// last two leaves the variance and the estimate in their corner.
//
// A target has a team, with an invocation for each row. A row lives in registers and shifts by one at each step, so the
// pivot's column is always its first, and the loop needs no unrolling. Rows above the pivot go on too, and so end with
// their kriging weight and its dual, from which the effect of rounding is judged. Launch 256 invocations for each
// 256 / rows targets.

layout(local_size_x = 256) in;

#include "functions.glsl"
#include "sites.glsl"

layout(constant_id = 0) const uint WIDTH = 16u;  // at least the rows

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) readonly buffer Values { float values[]; };  // a sample's value, and then its external drifts
layout(binding = 2) readonly buffer Targets { float targets[]; };
layout(binding = 3) readonly buffer Externals { float externals[]; };  // the targets' external drifts
layout(binding = 4) readonly buffer Neighbors { int neighbors[]; };
layout(binding = 5) readonly buffer Model { vec4 model[]; };
layout(binding = 6) writeonly buffer Results { float results[]; };  // all estimates, and then all variances
layout(binding = 7) writeonly buffer Status { int status[]; };
layout(push_constant) uniform Arguments {
    vec3 block_squares;  // the mean square of a block's offsets
    uint count, axes;
    uint k, skipped, fewest;  // a target's row of `neighbors` has `skipped` that are not used, and then k
    uint polynomials, external_count, structures, block_points;
    float nugget, within_block;  // the latter is the variogram's mean there
    float inverse_sill;          // for simple kriging about 0; else 0
    float tolerance;             // of an estimate
    float value_scale, value_shift, variance_scale;
};

#include "variogram.glsl"

const float ROUNDING = 3e-7, LEAST_PIVOT = 2e-5;

// For each row that is a site: its way from the nearest sample, and the variogram across that.
shared vec4 sites[256];
shared vec2 borders[256];  // its entries in the target's column and in the values'
shared int indices[256];   // a sample's index, or -1
shared float columns[2][256 + WIDTH];
shared vec4 solutions[256];  // its weight, the dual weight, and the size of its entries; and whether it is a sample's

// A term of the drift at a sample or the target, less that at the nearest sample.
float term(uint number, uint slot, bool is_target, uint target, int nearest) {
    if (number >= polynomials) {
        uint which = number - polynomials, stride = 1u + external_count;
        float own = is_target ? externals[target * external_count + which]
            : values[uint(max(indices[slot], 0)) * stride + 1u + which];
        return own - values[uint(nearest) * stride + 1u + which];
    }
    vec3 u = sites[slot].xyz;
    if (number < axes) return u[number];
    if (number < 2u * axes) {
        return u[number - axes] * u[number - axes] + (is_target ? block_squares[number - axes] : 0.0);
    }
    return (u * u.yzx)[number - 2u * axes];
}

void main() {
    uint others = k - 1u, unknowns = others + polynomials + external_count, rows = unknowns + 2u, teams = 256u / rows;
    uint slot = gl_LocalInvocationIndex, own = slot % rows, base = slot - own;
    uint number = gl_WorkGroupID.x * teams + slot / rows, target = min(number, count - 1u);
    uint list = target * (skipped + k) + skipped;
    bool is_target = own == unknowns;
    int nearest = max(neighbors[list], 0), index = own < others ? neighbors[list + 1u + own] : -1;
    bool is_site = index >= 0 || is_target;

    Site origin = SITE(samples, uint(nearest)), at = SITE(samples, uint(max(index, 0))), aim = SITE(targets, target);
    float first_value = values[uint(nearest) * (1u + external_count)], gamma = 0.0, gamma_to_target = 0.0;
    float increment = 0.0;
    vec3 u = is_site ? way(origin, is_target ? aim : at) : vec3(0.0);
    if (is_site) gamma_to_target = to_target(is_target ? u : way(at, aim), nugget);
    if (index >= 0) {
        gamma = nugget + structured(u);
        increment = values[uint(index) * (1u + external_count)] - first_value + gamma * inverse_sill * first_value;
    }
    if (is_target) gamma = gamma_to_target;
    sites[slot] = vec4(u, gamma);
    borders[slot] = vec2(is_target ? within_block : gamma_to_target, increment);
    indices[slot] = index;
    [[unroll]] for (uint i = 0u; i < 2u; i++) columns[i][slot] = columns[i][256u + slot % WIDTH] = 0.0;
    barrier();

    float row[WIDTH], diagonal = 0.0;
    [[unroll]] for (uint j = 0u; j < WIDTH; j++) row[j] = 0.0;
    [[dont_unroll]] for (uint left = rows; left > 0u; left--) {
        uint column = left - 1u, theirs = min(base + column, 255u);
        bool is_their_target = column == unknowns, is_their_site = indices[theirs] >= 0 || is_their_target;
        float entry = float(column == own && own < others);  // for a neighbour that is missing
        if (is_site && is_their_site) {
            vec4 site = sites[theirs];
            float between = is_their_target ? borders[slot].x : is_target ? borders[theirs].x : 0.0;
            if (!is_target && !is_their_target && column != own) between = nugget + structured(site.xyz - u);
            entry = gamma + site.w - between - gamma * site.w * inverse_sill;
        } else if (is_site || is_their_site) {
            uint site = is_site ? slot : theirs, other = is_site ? column : own;
            if (other == unknowns + 1u) entry = borders[site].y;
            else if (other >= others) {
                entry = term(other - others, site, is_site ? is_target : is_their_target, target, nearest);
            }
        }
        [[unroll]] for (uint j = WIDTH - 1u; j > 0u; j--) row[j] = row[j - 1u];
        row[0] = entry;
        diagonal = column == own ? entry : diagonal;
    }

    float size = abs(diagonal), pivot = 1.0;  // `size` is the most that the diagonal has been
    [[dont_unroll]] for (uint step = 0u; step < unknowns; step++) {
        if (own >= step) columns[step % 2u][slot - step] = row[0];
        barrier();
        float factor = own == step ? 0.0 : row[0] / columns[step % 2u][base];
        pivot = own == step ? row[0] : pivot;
        diagonal -= own > step ? factor * row[0] : 0.0;
        size = max(size, abs(diagonal));
        [[unroll]] for (uint j = 1u; j < WIDTH; j++) row[j - 1u] = row[j] - factor * columns[step % 2u][base + j];
    }

    bool is_sound = (own < others ? pivot : -pivot) > LEAST_PIVOT * size;
    solutions[slot] = is_sound ? vec4(row[0] / pivot, row[1] / pivot, size, own < others) : vec4(1e9, 1e9, 1.0, 1.0);
    barrier();
    if (!is_target || slot / rows >= teams || number >= count) return;
    // An entry is off by about a rounding of the larger of its two diagonal entries, as it is a difference of such
    // numbers, or in a drift's row of their geometric mean. That acts through a weight and a dual weight.
    vec2 plain = vec2(1.0, 0.0), by_root = vec2(size, 0.0), by_size = vec2(size * size, 0.0);
    for (uint i = 0u; i < unknowns; i++) {
        vec4 solution = solutions[base + i];
        vec2 squares = solution.xy * solution.xy;
        plain += squares * solution.w;
        by_root += squares * solution.z;
        by_size += squares * solution.w * solution.z * solution.z;
    }
    float estimate = first_value - gamma * inverse_sill * first_value - row[1], variance = max(row[0], 0.0);
    float error = ROUNDING * (sqrt(by_root.x) * sqrt(by_root.y) + dot(sqrt(plain), sqrt(by_size.yx)));
    bool is_trusted = error < tolerance && ROUNDING * by_root.x < 1e-3 * variance + 1e-5 * size + 1e-30;
    int verdict = is_trusted && abs(estimate) < 1e30 ? ESTIMATED : DOUBTFUL;
    if (block_points == 1u && u == vec3(0.0) && external_count == 0u) {
        verdict = nearest;
        estimate = first_value;
        variance = 0.0;
    }
    if (neighbors[list + fewest - 1u] < 0) verdict = EMPTY;
    float nothing = uintBitsToFloat(0x7fc00000u);
    results[target] = verdict < ESTIMATED ? nothing : estimate * value_scale + value_shift;
    results[count + target] = verdict < ESTIMATED ? nothing : variance * variance_scale;
    status[target] = verdict;
}
