// Packing normalised numbers and halves into words.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) writeonly buffer Words { uint words[][5]; };
layout(binding = 2) writeonly buffer Y { float y[][14]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec4 v = x[i];
    uint w[5] = uint[](packUnorm4x8(v), packSnorm4x8(v), packUnorm2x16(v.xy), packSnorm2x16(v.xy), packHalf2x16(v.zw));
    words[i] = w;
    vec4 a = unpackUnorm4x8(w[0]), b = unpackSnorm4x8(w[1]);
    vec2 c = unpackUnorm2x16(w[2]), d = unpackSnorm2x16(w[3]), e = unpackHalf2x16(w[4]);
    y[i] = float[](a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, d.x, d.y, e.x, e.y);
}
