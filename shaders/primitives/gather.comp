#version 450

// target[i] = source[indices[i]], for rows of any number of words. Launch an invocation for each word of the target.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) readonly buffer Indices { uint indices[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { uint count, row_words; };

void main() {
    uint i = gl_GlobalInvocationID.x, row = i / row_words;
    if (row < count) target[i] = source[indices[row] * row_words + i % row_words];
}
