#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Fits a plane to each point's neighbours, of which the first is the point itself. Launch an invocation a point.

layout(local_size_x = 128) in;

#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Neighbors { int neighbors[]; };
// The plane's normal, to either side, and the distance of the farthest neighbour.
layout(binding = 2) writeonly buffer Patches { vec4 patches[]; };
// The neighbours' standard deviations off the plane and along its narrower side, the point's own distance from the
// plane, and that of its farthest neighbour.
layout(binding = 3) writeonly buffer Fits { vec4 fits[]; };
layout(push_constant) uniform Arguments { uint count, k; };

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
    axes *= turn;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec3 own = ROW(vec3, points, i), mean = vec3(0.0);
    float radius = max(distance(own, ROW(vec3, points, uint(neighbors[i * k + k - 1u]))), 1e-18);
    mat3 m = mat3(0.0), axes = mat3(1.0);
    for (uint j = 1u; j < k; j++) {
        vec3 d = (ROW(vec3, points, uint(neighbors[i * k + j])) - own) / radius;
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
    float least = min(min(spread.x, spread.y), spread.z);
    float middle = max(min(spread.x, spread.y), min(max(spread.x, spread.y), spread.z));
    vec3 normal = normalize(spread.x == least ? axes[0] : spread.y == least ? axes[1] : axes[2]);
    patches[i] = vec4(normal, radius);
    fits[i] = vec4(least, middle, abs(dot(mean, normal)), 1.0) * radius;
}
