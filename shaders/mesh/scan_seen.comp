#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// How well each point is seen from the side of its normal, and from the other. With nothing in the way, each is about
// 1. Launch an invocation a point.

#include "views.glsl"

layout(binding = 3) readonly buffer Depths { uint depths[]; };
layout(binding = 4) writeonly buffer Seen { vec2 seen[]; };

void main() {
    uint point = gl_GlobalInvocationID.x;
    if (point >= count) return;
    vec2 sum = vec2(0.0);
    for (uint view = 0u; view < view_count; view++) {
        Disc disc = disc_of(point, view);
        ivec2 pixel = pixel_of(disc.centre.xy);
        float behind = from_ordered(depths[place_of(view, pixel)]) - disc.centre.z - towards(disc, pixel).z;
        float hidden = behind / (tolerance + 0.5 * disc.radius);
        if (abs(disc.normal.z) > GRAZING) {
            sum += max(vec2(disc.normal.z, -disc.normal.z), 0.0) * max(1.0 - hidden * hidden, 0.0);
        }
    }
    seen[point] = sum * 4.0 / float(view_count);
}
