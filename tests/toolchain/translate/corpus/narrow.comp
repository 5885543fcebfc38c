// Integers of 8 and 16 bits, which C would promote.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { i8vec2 a[]; };
layout(binding = 1) readonly buffer B { u16vec2 b[]; };
layout(binding = 2) writeonly buffer Y { int y[][8]; };
layout(binding = 3) writeonly buffer Z { uint8_t z[]; };
layout(push_constant) uniform Constants { int step; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    i8vec2 s = a[i];
    u16vec2 w = b[i];
    y[i] = int[](s.x + s.y, s.x * s.y, -s.x >> 1, uint8_t(s.x) >> 1, w.x * w.y, (w.x - w.y) / uint16_t(3),
                 int16_t(w.x), int(pack32(w)));
    z[i] = uint8_t(w.x) + uint8_t(step);
}
