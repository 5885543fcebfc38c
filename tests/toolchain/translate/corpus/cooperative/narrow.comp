// Every conversion to and from T, which is bfloat16 or an 8-bit float. PAIR is a vector of two.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_bfloat16 : require
#extension GL_EXT_float_e4m3 : require
#extension GL_EXT_float_e5m2 : require

layout(local_size_x = 32) in;
layout(constant_id = 0) const T GAIN = T(1.5);
const float WIDE_GAIN = float(GAIN);

layout(binding = 0) readonly buffer Given { PAIR given[]; };
layout(binding = 1) readonly buffer Floats { vec2 floats[]; };
layout(binding = 2) readonly buffer Doubles { dvec2 doubles[]; };
layout(binding = 3) writeonly buffer Widened { vec2 widened[][3]; };
layout(binding = 4) writeonly buffer Narrowed { PAIR narrowed[][4]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    PAIR small = PAIR(ivec2(i % 9, i % 4) - 4);
    widened[i][0] = vec2(given[i]);
    widened[i][1] = vec2(ivec2(small));
    widened[i][2] = vec2(WIDE_GAIN, float(float16_t(small.x)));
    narrowed[i][0] = PAIR(floats[i]);
    narrowed[i][1] = PAIR(doubles[i]);
    narrowed[i][2] = small;
#ifdef HAS_DOT
    narrowed[i][3] = PAIR(dot(small, small), uintBitsToBFloat16EXT(uint16_t(i)));
#else
    PAIR saturated;
    saturatedConvertEXT(saturated, floats[i]);
    narrowed[i][3] = saturated;
#endif
}
