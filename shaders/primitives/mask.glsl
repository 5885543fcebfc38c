// What the two passes of a compaction share. A tile has 4096 flags, and an invocation 16 that follow each other.

layout(local_size_x = 256) in;

#include "../common/group_scan.glsl"

layout(constant_id = 0) const uint FLAG_BYTES = 1u;  // 1 or 4. Any flag but 0 keeps its row.

layout(binding = 0) readonly buffer Keep { uint keep[]; };

const uint TILE = 4096u;

// A bit for each of this invocation's flags.
uint load_flags(uint count) {
    uint first = gl_GlobalInvocationID.x * 16u, flags = 0u;
    [[unroll]] for (uint i = 0u; i < 4u * FLAG_BYTES; i++) {
        uint word = keep[min(first * FLAG_BYTES / 4u + i, (count * FLAG_BYTES - 1u) / 4u)];
        uvec4 bytes = min(uvec4(word) >> uvec4(0, 8, 16, 24) & 255u, 1u) << uvec4(0, 1, 2, 3);
        flags |= FLAG_BYTES == 4u ? min(word, 1u) << i : (bytes.x | bytes.y | bytes.z | bytes.w) << (4u * i & 31u);
    }
    return flags & (1u << min(count - min(first, count), 16u)) - 1u;
}
