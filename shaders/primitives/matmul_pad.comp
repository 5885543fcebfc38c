#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Copies matrices into larger ones whose rows are whole vectors of 16 bytes, with zeros to the right and below.
// An invocation writes one vector. A row is measured in halves, whatever it holds, and may start in the middle of a word.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Padded { uvec4 padded[]; };
layout(push_constant) uniform Arguments { uint rows, row_halves, padded_rows, row_vectors, vectors; };

void main() {
    uint vector = gl_GlobalInvocationID.x;
    if (vector >= vectors) return;
    uint line = vector / row_vectors, column = vector % row_vectors * 8u;
    uint matrix = line / padded_rows, row = line % padded_rows;
    uint count = row < rows && column < row_halves ? row_halves - column : 0u;  // halves from here to the row's end
    uint first = (matrix * rows + row) * row_halves + column, skipped = first % 2u;

    uint words[5];
    [[unroll]] for (uint i = 0u; i < 5u; i++) {
        words[i] = count > 0u && 2u * i < min(count, 8u) + skipped ? source[first / 2u + i] : 0u;
    }
    uvec4 result;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        uint word = skipped == 0u ? words[i] : words[i] >> 16u | words[i + 1u] << 16u;
        result[i] = 2u * i + 1u < count ? word : 2u * i < count ? word & 0xFFFFu : 0u;
    }
    padded[vector] = result;
}
