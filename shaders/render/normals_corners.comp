#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Normals that keep creases, pass 2: a corner's normal is the sum of the shares round its vertex that lie within
// 40° of its own. At the hub of a large fan, an even choice of them stands for all, which bounds the work. Launch an
// invocation a corner.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Order { uint order[]; };
layout(binding = 1) readonly buffer Shares { uvec4 shares[]; };
layout(binding = 2) writeonly buffer Normals { float normals[]; };
layout(push_constant) uniform Arguments { uint count, first; };

const float CREASE = 0.766;
const uint REACH = 128u;   // corners to each side, past which a vertex is a hub
const uint CHOSEN = 512u;  // of a hub's corners, at most

// False past the vertex's corners.
bool add(uint i, uint vertex, vec3 own, inout vec3 sum) {
    uvec4 other = shares[min(i, count - 1u)];
    vec3 share = uintBitsToFloat(other.xyz);
    bool is_its = i < count && other.w == vertex;
    if (is_its && dot(direction(share, vec3(0.0)), own) >= CREASE) sum += share;
    return is_its;
}

// The first corner whose vertex is this one or a later one.
uint first_corner(uint vertex) {
    uint found = 0u;
    for (uint stride = 1u << findMSB(count); stride > 0u; stride /= 2u) {
        if (found + stride <= count && shares[found + stride - 1u].w < vertex) found += stride;
    }
    return found;
}

// One corner from each of equal runs. Its place in the run varies, so that no pattern in the faces is followed.
vec3 sum_at_hub(uint vertex, vec3 own) {
    uint start = first_corner(vertex), corners = first_corner(vertex + 1u) - start;
    uint run = (corners + CHOSEN - 1u) / CHOSEN;
    vec3 sum = vec3(0.0);
    for (uint at = 0u, turn = 0u; at < corners; at += run, turn++) {
        add(start + at + (turn * 0x9e3779b9u >> 12) % run, vertex, own, sum);
    }
    return sum;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    uvec4 share = shares[i];
    vec3 sum = uintBitsToFloat(share.xyz), own = direction(sum, vec3(0.0));
    bool goes_on = true;
    for (uint step = 1u; step <= REACH && goes_on; step++) {
        goes_on = add(i - step, share.w, own, sum);
        goes_on = add(i + step, share.w, own, sum) || goes_on;
    }
    if (goes_on) {
        vec3 chosen = sum_at_hub(share.w, own);
        if (chosen != vec3(0.0)) sum = chosen;
    }
    uint row = first + order[i];
    SET_ROW(normals, row, sum);
}
