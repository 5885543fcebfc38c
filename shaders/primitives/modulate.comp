#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Multiplies each line of complex numbers, laid out as (outer, length, inner), by a table, and cuts it short or pads it
// with zeros. Real numbers become complex on the way. Launch an invocation for each number of the target.

layout(local_size_x = 256) in;

#include "../common/fft16.glsl"

layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) readonly buffer Factors { vec2 factors[]; };
layout(binding = 2) writeonly buffer Target { vec2 target[]; };
layout(push_constant) uniform Arguments {
    vec2 before, after;  // as in fft.comp
    uint outer, source_length, target_length, inner;
    uint parts;  // of a number in the source: 1 or 2
};

void main() {
    uint id = gl_GlobalInvocationID.x, j = id / inner % target_length, line = id / inner / target_length;
    if (line >= outer) return;
    vec2 value = vec2(0.0);
    if (j < source_length) {
        uint at = ((line * source_length + j) * inner + id % inner) * parts;
        value = times(vec2(source[at], parts == 2u ? source[at + parts - 1u] : 0.0) * before, factors[j]) * after;
    }
    target[id] = value;
}
