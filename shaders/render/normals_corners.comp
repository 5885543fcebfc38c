#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Normals that keep creases, pass 2: a corner's normal is the sum of the shares round its vertex that lie within
// 40° of its own. Launch an invocation a corner.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Order { uint order[]; };
layout(binding = 1) readonly buffer Shares { uvec4 shares[]; };
layout(binding = 2) writeonly buffer Normals { float normals[]; };
layout(push_constant) uniform Arguments { uint count, first; };

const float CREASE = 0.766;
const uint REACH = 128u;  // corners to each side, which bounds the work at the hub of a fan

// False past the vertex's corners.
bool add(uint i, uint vertex, vec3 own, inout vec3 sum) {
    uvec4 other = shares[min(i, count - 1u)];
    vec3 share = uintBitsToFloat(other.xyz);
    bool is_its = i < count && other.w == vertex;
    if (is_its && dot(direction(share, vec3(0.0)), own) >= CREASE) sum += share;
    return is_its;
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
    uint row = first + order[i];
    SET_ROW(normals, row, sum);
}
