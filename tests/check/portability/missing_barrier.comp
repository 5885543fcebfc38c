#version 450
// Neighbours swap their values. Where they run in step, as on most devices, the result is right by luck.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float tile[64];

void main() {
    tile[gl_LocalInvocationIndex] = x[gl_GlobalInvocationID.x];
    y[gl_GlobalInvocationID.x] = tile[gl_LocalInvocationIndex ^ 1];  // here
}
