#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// For each row of a tall matrix, its products with some vectors, and then its square, as dots[vector][row].
// `vectors` is (columns, 4 * quads). Launch (stride, quads).
//
// build geo/tall_dots32
// build geo/tall_dots64: DOUBLE=1

layout(local_size_x = 128) in;

#include "tall.glsl"

layout(binding = 0) readonly buffer Tall { REAL tall[]; };
layout(binding = 1) readonly buffer Vectors { REAL4 vectors[]; };
layout(binding = 2) writeonly buffer Dots { REAL dots[]; };
layout(push_constant) uniform Arguments { uint stride, panels, quads; };

void main() {
    uint row = gl_GlobalInvocationID.x, quad = gl_GlobalInvocationID.y;
    REAL4 sums = REAL4(0.0);
    REAL square = 0.0;
    for (uint first = 0u; first < PANEL * panels; first += 16u) {
        REAL4 part = REAL4(0.0);
        REAL part_square = 0.0;
        [[unroll]] for (uint i = 0u; i < 16u; i++) {
            REAL entry = tall[(first + i) * stride + row];
            part += entry * vectors[(first + i) * quads + quad];
            part_square += entry * entry;
        }
        sums += part;
        square += part_square;
    }
    [[unroll]] for (uint i = 0u; i < 4u; i++) dots[(4u * quad + i) * stride + row] = sums[i];
    if (quad == 0u) dots[4u * quads * stride + row] = square;
}
