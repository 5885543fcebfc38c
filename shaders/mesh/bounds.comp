#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The box round the finite points, and the count of the others. Launch an invocation for each STEPS points.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
// Begins as 0. The corners as ordered uints, the low one inverted, and then the count.
layout(binding = 1) buffer Box { uint box[7]; };
layout(push_constant) uniform Arguments { uint count; };

const uint STEPS = 8u;

shared uint joined[7];

void main() {
    uint lane = gl_LocalInvocationIndex, dropped = 0u;
    // Floats are compared as ordered uints, since a device may take the smallest ones for 0.
    uvec3 low = uvec3(to_ordered(floatBitsToUint(LARGEST))), high = ~low;
    [[unroll]] for (uint step = 0u; step < STEPS; step++) {
        uint i = (gl_WorkGroupID.x * STEPS + step) * 256u + lane;
        vec3 p = ROW(vec3, points, min(i, count - 1u));
        uvec3 bits = floatBitsToUint(p), ordered = uvec3(to_ordered(bits.x), to_ordered(bits.y), to_ordered(bits.z));
        low = is_finite(p) ? min(low, ordered) : low;
        high = is_finite(p) ? max(high, ordered) : high;
        dropped += uint(i < count && !is_finite(p));
    }
    if (lane < 7u) joined[lane] = 0u;
    barrier();
    [[unroll]] for (int axis = 0; axis < 3; axis++) {
        atomicMax(joined[axis], ~low[axis]);
        atomicMax(joined[3 + axis], high[axis]);
    }
    atomicAdd(joined[6], dropped);
    barrier();
    if (lane < 6u) atomicMax(box[lane], joined[lane]);
    if (lane == 6u) atomicAdd(box[6], joined[6]);
}
