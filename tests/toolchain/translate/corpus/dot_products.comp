// The six integer dot products, on packed bytes and on vectors. An older glslang reaches them only by their numbers.
#version 450
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uvec4 x[]; };
layout(binding = 1) writeonly buffer Y { int64_t y[][24]; };

#define DOT(number) spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6016, 6017, 6018, 6019], id = number)

DOT(4450) int signed_dot(int a, int b, spirv_literal int format);
DOT(4451) uint unsigned_dot(uint a, uint b, spirv_literal int format);
DOT(4452) int mixed_dot(int a, uint b, spirv_literal int format);
DOT(4453) int signed_sum(int a, int b, int c, spirv_literal int format);
DOT(4454) uint unsigned_sum(uint a, uint b, uint c, spirv_literal int format);
DOT(4455) int mixed_sum(int a, uint b, int c, spirv_literal int format);

#define ON_VECTORS(S, U, R, Q) \
    DOT(4450) R signed_dot(S a, S b); \
    DOT(4451) Q unsigned_dot(U a, U b); \
    DOT(4452) R mixed_dot(S a, U b); \
    DOT(4453) R signed_sum(S a, S b, R c); \
    DOT(4454) Q unsigned_sum(U a, U b, Q c); \
    DOT(4455) R mixed_sum(S a, U b, R c);
ON_VECTORS(i8vec4, u8vec4, int, uint)
ON_VECTORS(i8vec3, u8vec3, int16_t, uint16_t)
ON_VECTORS(i16vec2, u16vec2, int64_t, uint64_t)

#define ALL_SIX(at, S, U, R, Q, a, b, c) \
    y[i][at] = signed_dot(S(a), S(b)); \
    y[i][at + 1] = int64_t(unsigned_dot(U(a), U(b))); \
    y[i][at + 2] = mixed_dot(S(a), U(b)); \
    y[i][at + 3] = signed_sum(S(a), S(b), R(c)); \
    y[i][at + 4] = int64_t(unsigned_sum(U(a), U(b), Q(c))); \
    y[i][at + 5] = mixed_sum(S(a), U(b), R(c));

void main() {
    uint i = gl_GlobalInvocationID.x, a = x[i].x, b = x[i].y, c = x[i].z;
    y[i][0] = signed_dot(int(a), int(b), 0);
    y[i][1] = int64_t(unsigned_dot(a, b, 0));
    y[i][2] = mixed_dot(int(a), b, 0);
    y[i][3] = signed_sum(int(a), int(b), int(c), 0);
    y[i][4] = int64_t(unsigned_sum(a, b, c, 0));
    y[i][5] = mixed_sum(int(a), b, int(c), 0);
    ALL_SIX(6, i8vec4, u8vec4, int, uint, unpack8(a), unpack8(b), c)
    ALL_SIX(12, i8vec3, u8vec3, int16_t, uint16_t, unpack8(a), unpack8(b & 0x0f0f0fu), c >> 16)
    ALL_SIX(18, i16vec2, u16vec2, int64_t, uint64_t, unpack16(a), unpack16(b), pack64(x[i].wz))
}
