#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Draws the nearest disc at each pixel of each view, as an ordered uint over pictures that begin as 0.
// Launch (points, views).

#include "views.glsl"

layout(binding = 3) buffer Depths { uint depths[]; };

void main() {
    uint point = gl_GlobalInvocationID.x, view = gl_GlobalInvocationID.y;
    if (point >= count) return;
    Disc disc = disc_of(point, view);
    vec2 reach = disc.radius * sqrt(max(1.0 - disc.normal.xy * disc.normal.xy, 0.0));
    ivec2 own = pixel_of(disc.centre.xy), low = pixel_of(disc.centre.xy - reach);
    ivec2 high = pixel_of(disc.centre.xy + reach);
    for (int y = low.y; y <= high.y; y++) {
        for (int x = low.x; x <= high.x; x++) {
            vec3 d = towards(disc, ivec2(x, y));
            if (dot(d, d) <= disc.radius * disc.radius || ivec2(x, y) == own) {
                atomicMax(depths[place_of(view, ivec2(x, y))], to_ordered(floatBitsToUint(disc.centre.z + d.z)));
            }
        }
    }
}
