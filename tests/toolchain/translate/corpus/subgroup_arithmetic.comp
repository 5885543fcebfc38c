// Reductions and scans among the lanes whose number is below a limit.
#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { int y[][13]; };
layout(push_constant) uniform Constants { int limit; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int value = x[i];
    y[i][0] = int(gl_SubgroupID);
    y[i][1] = int(gl_SubgroupInvocationID);
    if (value < limit) {
        y[i][2] = subgroupAdd(value);
        y[i][3] = subgroupInclusiveAdd(ivec2(1, value)).y;
        y[i][4] = int(subgroupExclusiveAdd(float(value)));
        y[i][5] = subgroupMul(value | 1);
        y[i][6] = subgroupExclusiveMin(value);
        y[i][7] = int(subgroupMax(uint(value)));
        y[i][8] = int(subgroupInclusiveMax(float(value)));
        y[i][9] = subgroupExclusiveAnd(value);
        y[i][10] = subgroupOr(value);
        y[i][11] = int(subgroupXor(value > 0));
    }
    y[i][12] = subgroupAdd(1);
}
