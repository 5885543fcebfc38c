#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Sorts a few keys in one launch, where the radix sort takes dozens: each counts the keys that go before it.

#include "keys.glsl"

layout(binding = 3) writeonly buffer Order { uint order[]; };

void main() {
    uint i = gl_GlobalInvocationID.x, rank = 0u;
    if (i >= count) return;
    uvec4 own = key_at(i);
    for (uint j = 0u; j < count; j++) {
        uvec4 other = key_at(j), less = uvec4(lessThan(other, own)), more = uvec4(greaterThan(other, own));
        rank += uint(8u * less.x + 4u * less.y + 2u * less.z + less.w > 8u * more.x + 4u * more.y + 2u * more.z);
    }
    order[rank] = i;
}
