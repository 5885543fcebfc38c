#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The sum, least or greatest of each tile of 4096 words. Run again on its own result, it reduces any number, and adds
// floats as a tree. Launch 256 invocations a tile.

#include "tile.glsl"

#define SCANNED uint
#define COMBINE combine
#define IDENTITY identity()
#include "../common/group_scan.glsl"

layout(binding = 1) writeonly buffer Totals { uint totals[]; };
layout(push_constant) uniform Arguments { uint count, first_tile; };

void main() {
    uvec4 v[4];
    load_tile(v, count);
    uvec4 own = combine(combine(v[0], v[1]), combine(v[2], v[3]));
    uint total;
    group_scan(combine(combine(own.x, own.y), combine(own.z, own.w)), total);
    if (gl_LocalInvocationIndex == 0u) totals[first_tile + gl_WorkGroupID.x] = total;
}
