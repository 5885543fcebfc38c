#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// What the middle of each pixel sees.

#define ALPHA
#include "cut.glsl"
#include "surface.glsl"
#include "material.glsl"
#include "seen.glsl"

layout(binding = 7) writeonly buffer Layers { Seen layers[]; };  // the depth is NaN if the search was cut short
layout(push_constant) uniform Arguments {
    uvec2 size;
    vec2 corner;  // the first pixel, from the image's middle
};

void main() {
    uvec2 pixel = own_pixel();
    if (pixel.x >= size.x || pixel.y >= size.y) return;
    vec3 ray = camera_ray(corner + vec2(pixel));
    Hit hit = nothing_within(FAR);
    blending = Blending(nothing_within(0.0), 0u, 1.0);
    trace(records[PLACES].x, record(EYE).xyz, ray, 0.0, false, hit);
    Seen seen = seen_at(hit, ray);
    if (was_cut()) seen.depth = uintBitsToFloat(CUT);
    layers[pixel.y * size.x + pixel.x] = seen;
}
