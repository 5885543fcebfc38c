#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Fills a tall matrix with generalized covariances, offsets[row] + offsets[column] less the variogram between them.
// Rows and columns past the end are those of the identity. Launch (stride, columns).
//
// build geo/tall_fill32
// build geo/tall_fill64: DOUBLE=1

layout(local_size_x = 128) in;

#include "tall.glsl"
#include "sites.glsl"

layout(binding = 0) readonly buffer Samples { float samples[]; };
layout(binding = 1) readonly buffer Targets { float targets[]; };
layout(binding = 2) readonly buffer Offsets { REAL offsets[]; };  // the samples', the targets' one, and the nugget
layout(binding = 3) readonly buffer Model { REAL4 model[]; };
layout(binding = 4) writeonly buffer Tall { REAL tall[]; };
layout(push_constant) uniform Arguments {
    uint count, target_count, stride, axes, structures, block_points;
    uint rows_are;
    uint first_row;  // of the identity
};

#include "variogram.glsl"

const uint SAMPLES = 0u, TARGETS = 1u, IDENTITY = 2u;  // what the rows are; the samples are given as the targets

void main() {
    uint row = gl_GlobalInvocationID.x, column = gl_GlobalInvocationID.y;
    REAL entry = rows_are != TARGETS && first_row + row == column ? 1.0 : 0.0;
    if (rows_are < IDENTITY && row < target_count && column < count) {
        Site from = SITE(samples, column), to = SITE(targets, row);
        precise REAL3 d = (REAL3(to.rounded) - from.rounded) + (REAL3(to.remainder) - from.remainder);
        entry = offsets[column] + offsets[rows_are == SAMPLES ? row : count] - to_target(d, offsets[count + 1u]);
    }
    tall[column * stride + row] = entry;
}
