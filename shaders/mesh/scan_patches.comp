#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Fits a patch of surface to each point's neighbours, of which the first is the point itself. The patch is a plane, or
// a quadric where that fits far better, as on a thin feature. Launch an invocation a point.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"
#include "quadric.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Neighbors { int neighbors[]; };
// The patch's normal, to either side, and the distance of the farthest neighbour.
layout(binding = 2) writeonly buffer Patches { vec4 patches[]; };
// The neighbours' standard deviations off the patch and along its narrower side, the point's own distance from the
// patch (0 for a plane if it has near neighbours), and that of its farthest neighbour.
layout(binding = 3) writeonly buffer Fits { vec4 fits[]; };
layout(push_constant) uniform Arguments { uint count, k; };

// The distance of a point's third neighbour, over the radius, past which it may be a stray; and that past which it
// gets no quadric, which a few strays would fit too.
const float ALONE = 0.55, QUITE_ALONE = 0.7;
const float THICK = 0.15;      // the deviation off the plane, over that along it, from which a quadric is tried
const float FAR_BETTER = 0.4;  // the share of that deviation which the quadric must come under
const float CLOSE = 0.1;       // and how near it must pass to the point itself, over the radius

// One of Jacobi's rotations, which zeroes an entry of a symmetric matrix, and gathers its eigenvectors in `axes`.
void rotate(inout mat3 m, inout mat3 axes, const int p, const int q) {
    float gap = m[q][q] - m[p][p], twice = 2.0 * m[p][q];
    float t = (gap < 0.0 ? -twice : twice) / (abs(gap) + length(vec2(gap, twice)) + 1e-18);
    float c = inversesqrt(1.0 + t * t);
    mat3 turn = mat3(1.0);
    turn[p][p] = turn[q][q] = c;
    turn[q][p] = t * c;
    turn[p][q] = -t * c;
    m = transpose(turn) * m * turn;
    // The entries start at up to 1. Left to shrink, they would become denormals, which devices treat differently.
    [[unroll]] for (int i = 0; i < 3; i++) m[i] = mix(m[i], vec3(0.0), lessThan(abs(m[i]), vec3(1e-11)));
    axes *= turn;
}

// Puts two axes in the order of falling spread.
void order(inout vec3 spread, inout mat3 axes, const int p, const int q) {
    if (spread[p] >= spread[q]) return;
    vec4 first = vec4(axes[p], spread[p]);
    axes[p] = axes[q];
    spread[p] = spread[q];
    axes[q] = first.xyz;
    spread[q] = first.w;
}

vec3 neighbor(uint i, uint j) { return ROW(vec3, points, uint(neighbors[i * k + j])); }

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 own = ROW(vec3, points, i), mean = vec3(0.0);
    float radius = max(distance(own, neighbor(i, k - 1u)), 1e-18);
    mat3 m = mat3(0.0), axes = mat3(1.0);
    for (uint j = 1u; j < k; j++) {
        vec3 d = (neighbor(i, j) - own) / radius;
        mean += d / float(k - 1u);
        m += outerProduct(d, d / float(k - 1u));
    }
    m -= outerProduct(mean, mean);
    [[dont_unroll]] for (int sweep = 0; sweep < 4; sweep++) {
        rotate(m, axes, 0, 1);
        rotate(m, axes, 0, 2);
        rotate(m, axes, 1, 2);
    }
    vec3 spread = sqrt(max(vec3(m[0][0], m[1][1], m[2][2]), 0.0));
    order(spread, axes, 0, 1);
    order(spread, axes, 1, 2);
    order(spread, axes, 0, 1);
    vec3 normal = normalize(axes[2]);
    // Strays above a surface have no near neighbours. Points at the foot of a rod are off the plane too, but have some.
    float third = distance(own, neighbor(i, 3u)) / radius;
    vec4 fit = vec4(spread.z, spread.y, third > ALONE ? abs(dot(mean, normal)) : 0.0, 1.0);

    if (spread.z > max(THICK * spread.y, 0.01) && third < QUITE_ALONE) {
        QuadricSums sums = no_points();
        for (uint j = 1u; j < k; j++) add_point(sums, ((neighbor(i, j) - own) / radius - mean) * axes / spread);
        Quadric quadric = solve(sums);
        // A point's distance from the quadric is about its value there over its slope.
        float values = 0.0, slopes = 0.0;
        for (uint j = 1u; j < k; j++) {
            vec3 p = ((neighbor(i, j) - own) / radius - mean) * axes / spread, slope = gradient_at(quadric, p) / spread;
            values += value_at(quadric, p) * value_at(quadric, p) / float(k - 10u);  // nine were spent on the fit
            slopes += dot(slope, slope) / float(k - 1u);
        }
        vec3 p = -mean * axes / spread, slope = gradient_at(quadric, p) / spread;
        float deviation = sqrt(values / slopes), offset = abs(value_at(quadric, p)) / max(length(slope), 1e-6);
        if (deviation < FAR_BETTER * spread.z && offset < CLOSE) {
            normal = direction(axes * slope, normal);
            fit.xz = vec2(deviation, offset);
        }
    }
    patches[i] = vec4(normal, radius);
    fits[i] = fit * radius;
}
