#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_scalar_block_layout : require

#ifdef NARROW
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_float_e4m3 : require
#extension GL_EXT_float_e5m2 : require
#endif

#ifndef SCOPE
#define SCOPE gl_ScopeSubgroup
#endif

layout(local_size_x = 64, local_size_x_id = 0) in;
layout(constant_id = 1) const uint M = 16;
layout(constant_id = 2) const uint N = 16;
layout(constant_id = 3) const uint K = 16;

#define Left(T) coopmat<T, SCOPE, M, K, gl_MatrixUseA>
#define Right(T) coopmat<T, SCOPE, K, N, gl_MatrixUseB>
#define Sum(T) coopmat<T, SCOPE, M, N, gl_MatrixUseAccumulator>

const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;

// Whether this invocation is among those that share one matrix: the group, or its last subgroup.
bool takes_part() { return SCOPE == gl_ScopeWorkgroup || gl_SubgroupID == gl_NumSubgroups - 1; }
