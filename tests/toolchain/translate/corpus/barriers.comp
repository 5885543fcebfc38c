// Shared memory, with barriers in loops and functions, and a whole group that returns before them.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) writeonly buffer Y { uvec4 y[]; };
layout(push_constant) uniform Constants { uint rounds; };

struct Summary { uvec4 total; bool seen; };
shared uvec4 tile[64];
shared Summary summary;

uvec4 scan(uvec4 value) {
    uint lane = gl_LocalInvocationIndex;
    for (uint reach = 1; reach < 64; reach *= 2) {
        tile[lane] = value;
        memoryBarrierShared();
        barrier();
        if (lane >= reach) value += tile[lane - reach];
        barrier();
    }
    return value;
}

void main() {
    if (gl_WorkGroupID.x == 1) return;
    uvec4 value = x[gl_GlobalInvocationID.x];
    for (uint round = 0; round < rounds; round++) value = scan(value);
    if (gl_LocalInvocationIndex == 63) summary = Summary(value, true);
    barrier();
    if (gl_LocalInvocationIndex == 5) return;
    y[gl_GlobalInvocationID.x] = summary.seen ? summary.total - value : uvec4(0);
}
