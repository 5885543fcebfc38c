// `precise` forbids fusing a product with a sum.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) writeonly buffer Y { vec2 y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec4 v = x[i];
    precise vec2 residue = v.xy * v.yx - v.zw;
    y[i] = residue;
}
