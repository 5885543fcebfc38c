#version 450
// c += max(a · b, 0), with a tile for each subgroup, as it is written by those who take 32 lanes for granted.
//
// With STAGED, the lanes copy `a` to shared memory first. With STATED, a constant tells the subgroup's size.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

#ifdef STATED
layout(constant_id = 1) const uint SUBGROUP_SIZE = 32;
#else
const uint SUBGROUP_SIZE = 32;
#endif
const uint M = 16, N = 8, K = 8;

layout(local_size_x = GROUP) in;
layout(binding = 0) readonly buffer A { float16_t a[]; };
layout(binding = 1) readonly buffer B { float16_t b[]; };
layout(binding = 2) buffer C { float c[]; };

shared float16_t near[2 * M * K];

float twice(float x) { return 2.0 * x; }

void main() {
    uint tile = gl_WorkGroupID.x * (gl_WorkGroupSize.x / SUBGROUP_SIZE) + gl_SubgroupID;
    coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> left;
    coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> right;
    coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> sum, old;
#ifdef STAGED
    for (uint i = gl_SubgroupInvocationID; i < M * K; i += SUBGROUP_SIZE) near[gl_SubgroupID * M * K + i] = a[tile * M * K + i];
    subgroupBarrier();
    coopMatLoad(left, near, gl_SubgroupID * M * K, K, gl_CooperativeMatrixLayoutRowMajor);
#else
    coopMatLoad(left, a, tile * M * K, K, gl_CooperativeMatrixLayoutRowMajor);
#endif
    coopMatLoad(right, b, 0, N, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(old, c, tile * M * N, N, gl_CooperativeMatrixLayoutRowMajor);
    sum = coopMatMulAdd(left, right, coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(0.0));
    for (int i = 0; i < sum.length(); i++) sum[i] = sum[i] > 0.0 ? twice(sum[i]) / 2.0 : 0.0;
    coopMatStore(old + sum, c, tile * M * N, N, gl_CooperativeMatrixLayoutRowMajor);
#ifdef AFTER
    AFTER;
#endif
}
