#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float tile[10240];  // here

void main() {
    tile[160 * gl_LocalInvocationIndex] = x[gl_GlobalInvocationID.x];
    barrier();
    y[gl_GlobalInvocationID.x] = tile[160 * (63 - gl_LocalInvocationIndex)];
}
