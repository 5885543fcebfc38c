#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Rounds floats laid out as (row, channel, pixel) into an image of the same size.
//
// Launch (runs across, rows).

layout(local_size_x = 128) in;

#include "pixels.glsl"

void main() {
    uint x = gl_GlobalInvocationID.x * uint(RUN), y = gl_GlobalInvocationID.y, width = uint(source_width);
    float run[RUN];
    [[unroll]] for (uint e = 0u; e < uint(RUN); e++) {
        uint channel = (x + e) % uint(CHANNELS), pixel = min((x + e) / uint(CHANNELS), width - 1u);
        run[e] = uintBitsToFloat(source[(y * uint(CHANNELS) + channel) * width + pixel]);
    }
    store_run(run, int(x), int(y), false);
}
