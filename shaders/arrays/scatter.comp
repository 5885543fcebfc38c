#version 450
#extension GL_EXT_control_flow_attributes : require

// Copies elements of 1, 2, 4 or 8 bytes between two arrays that both have strides, one element an invocation.

const uint AXES = 8;

layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };

// Axes come innermost first, and a spare one has the size 1. Starts and strides count bytes, and may wrap round.
layout(push_constant) uniform Arguments {
    uvec4 inner_sizes, outer_sizes;
    uvec4 inner_source_strides, outer_source_strides, inner_target_strides, outer_target_strides;
    uint source_start, target_start, count, element_bytes;
};

void follow(inout uint index, inout uvec2 bytes, uvec4 sizes, uvec4 source_strides, uvec4 target_strides) {
    [[unroll]] for (uint axis = 0u; axis < AXES / 2u; axis++) {
        if (sizes[axis] > 1u) {
            uint outer = index < sizes[axis] ? 0u : index / sizes[axis];
            bytes += (index - outer * sizes[axis]) * uvec2(source_strides[axis], target_strides[axis]);
            index = outer;
        }
    }
}

void main() {
    uint index = gl_GlobalInvocationID.x;
    if (index >= count) return;
    uvec2 bytes = uvec2(source_start, target_start);
    follow(index, bytes, inner_sizes, inner_source_strides, inner_target_strides);
    follow(index, bytes, outer_sizes, outer_source_strides, outer_target_strides);
    uint from = bytes.x / 4u, to = bytes.y / 4u, word = source[from];
    if (element_bytes >= 4u) {
        target[to] = word;
        if (element_bytes == 8u) target[to + 1u] = source[from + 1u];
    } else {  // other invocations may be writing the rest of the word
        uvec2 shifts = bytes % 4u * 8u;
        uint mask = (1u << 8u * element_bytes) - 1u;
        atomicAnd(target[to], ~(mask << shifts.y));
        atomicOr(target[to], (word >> shifts.x & mask) << shifts.y);
    }
}
