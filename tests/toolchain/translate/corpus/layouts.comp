// One struct, copied whole from std140 to std430 to scalar layout, with matrices by rows and by columns.
#version 450
#extension GL_EXT_scalar_block_layout : require

layout(local_size_x = 64) in;
struct Inner { vec3 v; float s[2]; };
struct Outer { float first; Inner inner[2]; mat2x3 m; vec2 last; };

layout(binding = 0, std140) readonly buffer A { Outer a[]; };
layout(binding = 1, std430, row_major) buffer B { Outer b[]; };
layout(binding = 2, scalar) writeonly buffer C { Outer c[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    Outer item = a[i];
    item.inner[i & 1].s[1] += 1000.0;
    b[i] = item;
    b[i].m[i & 1] = b[i].m[i & 1].zxy;
    c[i] = b[i];
}
