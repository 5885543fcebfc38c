#version 450

// Copies `count` 16-byte elements, one an invocation. Its speed is the ceiling of whatever is bound by memory.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { uvec4 source[]; };
layout(binding = 1) writeonly buffer Target { uvec4 target[]; };
layout(push_constant) uniform Arguments { uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) target[i] = source[i];
}
