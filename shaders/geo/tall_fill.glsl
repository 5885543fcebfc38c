// Fills a tall matrix with generalized covariances, offsets[row] + offsets[column] less the variogram between them.
// Rows and columns past the end are those of the identity. Launch (stride, columns).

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
    uint rows_are;   // 0 the samples, given as the targets; 1 targets; 2 those of the identity
    uint first_row;  // of the identity
};

#include "variogram.glsl"

void main() {
    uint row = gl_GlobalInvocationID.x, column = gl_GlobalInvocationID.y;
    REAL entry = rows_are != 1u && first_row + row == column ? 1.0 : 0.0;
    if (rows_are < 2u && row < target_count && column < count) {
        Site from = SITE(samples, column), to = SITE(targets, row);
        precise REAL3 d = (REAL3(to.rounded) - from.rounded) + (REAL3(to.remainder) - from.remainder);
        entry = offsets[column] + offsets[rows_are == 0u ? row : count] - to_target(d, offsets[count + 1u]);
    }
    tall[column * stride + row] = entry;
}
