// Arithmetic on halves, rounded at each step.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { f16vec2 x[]; };
layout(binding = 1) writeonly buffer Y { f16vec4 y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    f16vec2 v = x[i];
    precise float16_t rounded = v.x * v.y + 0.25hf;
    y[i] = f16vec4(rounded, max(v.x, -v.y), v.x < v.y ? 1.5hf : float16_t(i),
                   uint16BitsToFloat16(float16BitsToUint16(v.x) ^ 0x8000us));
}
