// Views of a scan from all round it, in which each point is a disc on its plane.

layout(local_size_x = 128) in;

#include "../common/floats.glsl"
#include "../common/rows.glsl"

layout(binding = 0) readonly buffer Points { float points[]; };
layout(binding = 1) readonly buffer Patches { vec4 patches[]; };  // see scan_patches.comp
layout(binding = 2) readonly buffer Views { vec4 views[]; };      // for each: rightwards, upwards, towards the viewer
layout(push_constant) uniform Arguments {
    vec3 centre;
    float scale;  // from the points' unit to pixels
    uint count, view_count;
    int side;         // of a picture, in pixels
    float tolerance;  // in pixels, within which two discs are equally near
};

const float GRAZING = 0.25;  // the least cosine between a disc's normal and a view from which it can be judged

struct Disc { vec3 centre, normal; float radius; };  // in pixels, with z towards the viewer

Disc disc_of(uint point, uint view) {
    mat3 axes = mat3(views[3u * view].xyz, views[3u * view + 1u].xyz, views[3u * view + 2u].xyz);
    vec4 plane = patches[point];
    vec3 place = (ROW(vec3, points, point) - centre) * scale * axes + 0.5 * float(side);
    return Disc(place, plane.xyz * axes, min(0.55 * plane.w * scale, 12.0));
}

// From a disc's centre to where its plane is seen at a pixel.
vec3 towards(Disc disc, ivec2 pixel) {
    vec2 across = vec2(pixel) + 0.5 - disc.centre.xy;
    float facing = disc.normal.z < 0.0 ? min(disc.normal.z, -GRAZING) : max(disc.normal.z, GRAZING);
    return vec3(across, -dot(across, disc.normal.xy) / facing);
}

ivec2 pixel_of(vec2 place) { return clamp(ivec2(place), 0, side - 1); }

uint place_of(uint view, ivec2 pixel) { return (view * uint(side) + uint(pixel.y)) * uint(side) + uint(pixel.x); }
