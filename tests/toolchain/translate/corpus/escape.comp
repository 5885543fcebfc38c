// A loop with one exit that is alike in all invocations and one that is not, whose count is read after a barrier.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec2 x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
shared float counts[64];

void main() {
    uint i = gl_LocalInvocationID.x;
    vec2 z = vec2(0), c = x[i];
    int k = 0;
    for (; k < 20 && dot(z, z) < 4; k++) z = vec2(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
    counts[i] = k;
    barrier();
    y[i] = 100 * counts[63 - i] + k;
}
