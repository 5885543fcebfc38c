// Reductions within clusters, and exchanges within quads.
#version 450
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { int y[][7]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int value = x[i];
    y[i] = int[](int(gl_SubgroupID), int(gl_SubgroupInvocationID), subgroupClusteredAdd(value, 4),
                 subgroupQuadBroadcast(value, 2), subgroupQuadSwapHorizontal(value), subgroupQuadSwapVertical(value),
                 subgroupQuadSwapDiagonal(value));
}
