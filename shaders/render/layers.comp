#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// What the middle of each pixel sees.

#include "surface.glsl"

layout(binding = 5) writeonly buffer Depths { uint depths[]; };  // floats: infinite on a miss, NaN if cut short
layout(binding = 6) writeonly buffer Facings { float facings[]; };
layout(binding = 7) writeonly buffer Numbers { uint numbers[]; };  // an image of instances, and then one of faces
layout(push_constant) uniform Arguments {
    uvec2 size;
    vec2 corner;  // the first pixel, from the image's middle
};

void main() {
    uvec2 pixel = own_pixel();
    if (pixel.x >= size.x || pixel.y >= size.y) return;
    uint at = pixel.y * size.x + pixel.x, depth = INFINITE_BITS;
    vec3 ray = camera_ray(corner + vec2(pixel)), normal = vec3(0.0);
    Hit hit = nothing_within(FAR);
    bool is_whole = trace(records[PLACES].x, record(EYE).xyz, ray, 0.0, false, hit);
    if (hit.place != NONE) {
        normal = surface_at(hit, ray).normal;
        depth = floatBitsToUint(hit.distance * dot(ray, record(AHEAD).xyz));
    }
    depths[at] = is_whole ? depth : NONE;
    SET_ROW(facings, at, normal);
    numbers[at] = hit.instance;
    numbers[size.x * size.y + at] = hit.face;
}
