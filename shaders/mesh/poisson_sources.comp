#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The divergence of the scan's outward normals on a grid, as integers in `sources`, which begins as 0.
//
// A point stands for its share of the surface, spread over a disc that overlaps its neighbours', so that a sparse scan
// still gives a sheet and not a row of spikes. Each sample of the disc adds the slope of a quadratic B-spline to 27
// cells. These sum to exactly 0, since any remainder would act over the whole grid. Launch PARTS invocations a point.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"
#include "discs.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };  // in cells
layout(binding = 1) readonly buffer Discs { Disc discs[]; };
layout(binding = 2) buffer Sources { int sources[]; };
layout(push_constant) uniform Arguments {
    ivec3 shape;
    uint count;
    float unit;  // the integer for a cell's worth of surface
};

const uint PARTS = 8u;
const vec2 GOLDEN_TURN = vec2(-0.73736888, 0.67549029);

vec2 turned(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

void add(vec3 p, vec3 normal) {
    ivec3 middle = clamp(ivec3(p + 0.5), ivec3(1), shape - 2);
    vec3 t = clamp(p - vec3(middle), -0.5, 0.5);
    mat3 value = mat3(0.5 * (0.5 - t) * (0.5 - t), 0.75 - t * t, 0.5 * (0.5 + t) * (0.5 + t));
    mat3 slope = mat3((0.5 - t) * normal, 2.0 * t * normal, -(0.5 + t) * normal);
    int at = (middle.x * shape.y + middle.y) * shape.z + middle.z, sum = 0;
    [[unroll]] for (int i = 0; i < 27; i++) {
        ivec3 c = ivec3(i / 9, i / 3 % 3, i % 3);
        vec3 v = vec3(value[c.x].x, value[c.y].y, value[c.z].z), s = vec3(slope[c.x].x, slope[c.y].y, slope[c.z].z);
        int amount = i == 13 ? 0 : int(dot(s, v.yzx * v.zxy));
        if (i != 13) atomicAdd(sources[at + ((c.x - 1) * shape.y + c.y - 1) * shape.z + c.z - 1], amount);
        sum += amount;
    }
    atomicAdd(sources[at], -sum);
}

void main() {
    uint i = gl_GlobalInvocationID.x / PARTS;
    if (i >= count) return;
    Disc disc = discs[i];
    vec3 centre = ROW(vec3, points, i), span = cross(disc.u, disc.v);
    uint samples = clamp(uint(2.0 * max(length(span), 0.5 * disc.radius * disc.radius)), 1u, 4096u);
    uint first = gl_GlobalInvocationID.x % PARTS;
    vec3 share = unit * disc.area / float(samples) * direction(span, vec3(0.0));

    // A sunflower's spiral, whose seeds thin out towards the rim.
    vec2 heading = vec2(1.0, 0.0), stride = heading;
    [[unroll]] for (uint j = 0u; j < PARTS; j++) {
        heading = j == first ? stride : heading;
        stride = turned(stride, GOLDEN_TURN);
    }
    for (uint j = first; j < samples; j += PARTS) {
        float away = samples == 1u ? 0.0 : sqrt(1.0 - sqrt(1.0 - (float(j) + 0.5) / float(samples)));
        add(centre + away * (heading.x * disc.u + heading.y * disc.v), share);
        heading = turned(heading, stride);
    }
}
