#version 450
// The last invocation reads one too far, and its result does not show it.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    float next = x[i + 1];  // here
    y[i] = i < 255 ? next - x[i] : 0;
}
