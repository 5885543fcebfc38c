// Halves in buffers, with no arithmetic on them.
#version 450
#extension GL_EXT_shader_16bit_storage : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { f16vec4 x[]; };
layout(binding = 1) writeonly buffer Y { float16_t y[]; };
layout(binding = 2) writeonly buffer Z { vec4 z[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    z[i] = vec4(x[i]);
    y[i] = float16_t(float(x[i].y) * 0.5);
}
