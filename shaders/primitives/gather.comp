#version 450

// target[i] = source[indices[i]], or else target[indices[i]] = source[i], for rows of any number of words.
// Launch an invocation for each word that is moved.

layout(local_size_x = 256) in;

layout(constant_id = 0) const bool SCATTERS = false;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) readonly buffer Indices { uint indices[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { uint count, row_words; };

void main() {
    uint i = gl_GlobalInvocationID.x, row = i / row_words;
    if (row >= count) return;
    uint indexed = indices[row] * row_words + i % row_words;
    target[SCATTERS ? indexed : i] = source[SCATTERS ? i : indexed];
}
