#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require

// Copies an image with its borders into aligned rows, for filter_lanes.comp.
//
// The cells of 64 bytes from `first` to `end` of each row lie within the source's columns, with 8 bytes to spare.
// Launch (end - first, rows) to copy those, and with EDGES (16 * the other cells, rows) for the rest, a word at a time.

layout(local_size_x = 16) in;

#include "strips.glsl"

layout(constant_id = 3) const bool EDGES = false;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 0) readonly buffer SourceLongs { uint64_t source_longs[]; };
layout(binding = 1) writeonly buffer Padded { uint padded[]; };
layout(binding = 1) writeonly buffer PaddedWide { u64vec2 padded_wide[]; };

layout(push_constant) uniform Arguments {
    int source_width, source_height, origin_x, origin_y, mode;
    uint fill;
    int cells, first, end;
};

const int CELL_BYTES = 64, CELL_WORDS = CELL_BYTES / 4;
const int BYTES = BITS / 8, PER_WORD = 4 / BYTES;
const uint MASK = 0xFFFFFFFFu >> (32 - BITS);

void main() {
    int id = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y);
    int row = border(y + origin_y, source_height, mode), start = max(row, 0) * source_width * CHANNELS;
    if (EDGES) {
        int word = id < CELL_WORDS * first ? id : id + CELL_WORDS * (end - first);
        uint packed = 0u;
        [[unroll]] for (int i = 0; i < PER_WORD; i++) {
            int column = border_element(origin_x * CHANNELS + word * PER_WORD + i, source_width, mode);
            int at = start + max(column, 0);
            uint raw = source[at / PER_WORD] >> at % PER_WORD * BITS & MASK;
            packed |= (min(row, column) < 0 ? fill : raw) << i * BITS;
        }
        padded[CELL_WORDS * y * cells + word] = packed;
    } else if (first + id < end) {
        uint byte = uint(start + origin_x * CHANNELS) * uint(BYTES) + uint(CELL_BYTES) * uint(first + id);
        uint shift = byte % 8u * 8u;
        uint64_t longs[9], filled = pack64(uvec2(fill * (0xFFFFFFFFu / MASK)));
        [[unroll]] for (uint i = 0u; i < 9u; i++) longs[i] = source_longs[byte / 8u + i];
        [[unroll]] for (int i = 0; i < 8; i++) {
            longs[i] = row < 0 ? filled : longs[i] >> shift | longs[i + 1] << 1 << 63u - shift;
        }
        [[unroll]] for (int i = 0; i < 4; i++) {
            padded_wide[4 * (y * cells + first + id) + i] = u64vec2(longs[2 * i], longs[2 * i + 1]);
        }
    }
}
