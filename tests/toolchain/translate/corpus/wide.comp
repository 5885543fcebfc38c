// Integers and floats of 64 bits.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { i64vec2 a[]; };
layout(binding = 1) readonly buffer B { dvec4 b[]; };
layout(binding = 2) writeonly buffer Y { int64_t y[][8]; };
layout(binding = 3) writeonly buffer Z { double z[][6]; };
layout(push_constant) uniform Constants { float small; double large; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int64_t p = a[i].x, q = a[i].y;
    dvec4 d = b[i];
    y[i] = int64_t[](p + q, p * q, p >> 40, int64_t(uint64_t(p) >> 40), p / 1000003l, min(p, q), int64_t(d.x * 1e12lf),
                     int64_t(packUint2x32(unpackUint2x32(uint64_t(p)).yx)));
    z[i] = double[](d.x * d.y + large, d.z / d.w, sqrt(abs(d.x)), floor(d.y * 1e10lf), double(p) * small,
                    packDouble2x32(unpackDouble2x32(d.w) ^ uvec2(0, 0x80000000u)));
}
