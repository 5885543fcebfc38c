#version 450

// Flags the first of each run of equal keys. Launch an invocation a key.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Keys { uint keys[]; };
layout(binding = 1) writeonly buffer Flags { uint flags[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) flags[i] = uint(i == 0u || keys[i] != keys[max(i, 1u) - 1u]);
}
