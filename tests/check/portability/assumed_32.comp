#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
// Each group's sum, right only where a subgroup has 32 invocations.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float sums[2];

void main() {
    float sum = subgroupAdd(x[gl_GlobalInvocationID.x]);
    uint i = gl_LocalInvocationIndex;
    if (i % 32 == 0) sums[i / 32] = sum;  // here
    barrier();
    if (i == 0) y[gl_WorkGroupID.x] = sums[0] + sums[1];
}
