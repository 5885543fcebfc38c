#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float tile[2][32];

void main() {
    uint i = gl_LocalInvocationIndex;
    if (i < 48) tile[i / 32][i % 32] = x[gl_GlobalInvocationID.x];
    barrier();
    y[gl_GlobalInvocationID.x] = tile[1 - i / 32][i % 32];  // here
}
