// Blocks of different types on one binding, and two bindings that may be one array.
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x = 64) in;
layout(binding = 0) buffer Floats { float floats[]; };
layout(binding = 0) buffer Shorts { uint16_t shorts[]; };
layout(binding = 0) buffer Quads { uvec4 quads[]; };
layout(binding = 1) readonly buffer Source { uint source[]; };
layout(binding = 2) buffer Target { uint target[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    floats[4 * i] = 1.0;
    shorts[8 * i + 1] = 0x4000us;
    floats[4 * i + 1] = floats[4 * i] + i;
    quads[i].zw = quads[i].yx;
    uint before = source[2 * i];
    target[2 * i] = before + 1;
    target[2 * i + 1] = source[2 * i] * 2;
}
