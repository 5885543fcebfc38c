#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One sample of each pixel, by Whitted's recursive ray tracing.
//
// A hit does not trace its shadows, reflection and refraction itself. It lists them, each with the light that it would
// bring, and one loop traces all: so invocations stay in step whatever kind of ray each has, and hold little meanwhile.
//
// A tile of glass takes fifty times as long as a plain one, and a GPU would idle while the last few end. So with two
// layers of groups, the first takes the tiles that the previous launch marked as slow, and the second the rest.

#include "surface.glsl"

layout(constant_id = 1) const uint PENDING = 16u;  // rays that can wait: at least the lights plus the depth plus 1

layout(binding = 5) readonly buffer Attributes { uvec4 attributes[]; };  // of a vertex: u, v and its colour
layout(binding = 6) readonly buffer Texels { uint texels[]; };
layout(binding = 7) buffer Sums { float sums[]; };  // RGB; a flag for a search cut short; two marks a tile
layout(push_constant) uniform Arguments {
    uvec2 size;
    vec2 corner;    // the sample of the first pixel, from the image's middle
    float ceiling;  // of a sample, so that a highlight does not spoil the smoothing of an edge
    uint is_first;
    uint turn;  // 2 or more, and one higher in each launch on these sums
};

const float FAINT = 1.0 / 1024.0;  // a ray that would bring less is not traced
const float SHORT = 0.9999;        // of the way to a lamp, which may lie on a ceiling
const uint SLOW = 5u;              // rays of a pixel, not counting shadows

struct Ray {
    vec3 origin;
    float far;
    vec3 heading;
    int bounces;  // that it may still make; -1 for a shadow
    vec3 weight;
};

Ray pending[PENDING];
uint waiting = 0u;

void add(vec3 origin, vec3 heading, float far, int bounces, vec3 weight) {
    float faint = bounces < 0 ? FAINT * min(4.0 / float(records[PLACES].z), 1.0) : FAINT;  // many dim lights add up
    if (max(max(weight.r, weight.g), weight.b) < faint) return;
    pending[waiting++] = Ray(origin, far, heading, bounces, weight);
}

vec3 from_srgb(uint word) {
    vec3 c = unpackUnorm4x8(word).rgb;
    return mix(pow((c + 0.055) / 1.055, vec3(2.4)), c / 12.92, lessThanEqual(c, vec3(0.04045)));
}

// Bilinear and repeating. `image` is its first texel, its width and its height.
vec3 texture_at(uvec3 image, vec2 uv) {
    vec2 at = fract(vec2(uv.x, -uv.y)) * vec2(image.yz) + 0.5, share = fract(at);
    uvec2 high = uvec2(at) % image.yz, low = (high + image.yz - 1u) % image.yz;
    uint top = image.x + low.y * image.y, bottom = image.x + high.y * image.y;
    return mix(
        mix(from_srgb(texels[top + low.x]), from_srgb(texels[top + high.x]), share.x),
        mix(from_srgb(texels[bottom + low.x]), from_srgb(texels[bottom + high.x]), share.x),
        share.y
    );
}

struct Material {
    vec3 color, emission;
    float specular, shininess, reflectance, transparency, ior;
};

Material material_at(Hit hit, Surface s) {
    uvec4 look = records[instance_row(hit.instance) + LOOK];
    uint row = look.x + look.y * triangles[3u * hit.place + 1u].w;
    vec4 first = record(row), second = record(row + 1u), third = record(row + 2u);
    Material m = Material(first.rgb, second.rgb, first.w, second.w, third.x, third.y, third.z);
    if (look.z != NONE) {
        vec2 uv = vec2(0.0);
        vec3 tint = vec3(0.0);
        [[unroll]] for (int corner = 0; corner < 3; corner++) {
            uvec4 own = attributes[look.z + s.vertices[corner]];
            uv += s.weights[corner] * uintBitsToFloat(own.xy);
            tint += s.weights[corner] * from_srgb(own.z);
        }
        uvec3 image = records[row + 3u].xyz;
        m.color *= tint;
        if (image.y != 0u) m.color *= texture_at(image, uv);
    }
    return m;
}

// The share of unpolarised light that glass mirrors, and the cosine of the rest. `ratio` is this side's index over
// the other's.
float fresnel(float cosine, float ratio, out float beyond) {
    float square = 1.0 - ratio * ratio * (1.0 - cosine * cosine);
    beyond = sqrt(max(square, 0.0));
    if (square <= 0.0) return 1.0;
    float s = (ratio * cosine - beyond) / (ratio * cosine + beyond);
    float p = (cosine - ratio * beyond) / (cosine + ratio * beyond);
    return 0.5 * (s * s + p * p);
}

// Smooth normals can send a ray to the wrong side of the face; it is mirrored back.
vec3 kept_beside(vec3 heading, vec3 side) { return heading - 2.0 * min(dot(heading, side), 0.0) * side; }

void add_bounces(Ray ray, Surface s, Material m, vec3 above) {
    vec3 normal = dot(s.normal, ray.heading) < 0.0 ? s.normal : s.face_normal;
    float cosine = -dot(normal, ray.heading), ratio = s.is_entering ? 1.0 / m.ior : m.ior, beyond;
    float mirrored = fresnel(cosine, ratio, beyond);
    vec3 through = kept_beside(ratio * ray.heading + (ratio * cosine - beyond) * normal, -s.face_normal);
    vec3 back = kept_beside(ray.heading + 2.0 * cosine * normal, s.face_normal);
    vec3 below = s.point - s.clearance * s.face_normal;
    add(below, through, FAR, ray.bounces - 1, ray.weight * m.color * (m.transparency * (1.0 - mirrored)));
    vec3 share = m.transparency * mirrored + (1.0 - m.transparency) * m.reflectance * m.color;
    add(above, back, FAR, ray.bounces - 1, ray.weight * share);
}

// A light is two rows: its position and 1, or the way to it and 0; and its colour and the square of its falloff.
void add_shadows(Ray ray, Surface s, Material m, vec3 diffuse, vec3 origin) {
    uvec4 places = records[PLACES];
    for (uint row = places.y; row < places.y + 2u * places.z; row += 2u) {
        vec4 place = record(row), light = record(row + 1u);
        vec3 way = place.xyz - place.w * origin;
        float square = max(dot(way, way), 1e-37), distance = sqrt(square);
        way /= distance;
        float facing = dot(way, s.normal);
        if (facing > 0.0) {
            float gloss = pow(max(dot(direction(way - ray.heading, way), s.normal), 1e-6), m.shininess);
            vec3 brought = (diffuse * facing + m.specular * gloss) * (light.w > 0.0 ? light.w / square : 1.0);
            // A facet that is turned from the light, while its normals are not, would lie in its own shadow.
            vec3 lift = dot(way, s.face_normal) <= 0.0 ? s.bulge : vec3(0.0), aim = way * distance - place.w * lift;
            float far = place.w > 0.0 ? SHORT * length(aim) : FAR;
            add(origin + lift, direction(aim, way), far, -1, ray.weight * light.rgb * brought);
        }
    }
}

void main() {
    uvec2 pixel = own_pixel();
    if (pixel.x >= size.x || pixel.y >= size.y) return;
    uint flag = 3u * size.x * size.y, marks = flag + 1u + 2u * (pixel.y / 8u * ((size.x + 7u) / 8u) + pixel.x / 8u);
    if (gl_NumWorkGroups.z > 1u) {
        bool was_slow = sums[marks + (turn - 1u) % 2u] == float(turn - 1u);
        if (was_slow != (gl_WorkGroupID.z == 0u)) return;
    }
    uvec4 places = records[PLACES];
    uint bounces = 0u;
    vec3 color = vec3(0.0);
    bool is_whole = true;
    add(record(EYE).xyz, camera_ray(corner + vec2(pixel)), FAR, int(places.w), vec3(1.0));
    while (waiting != 0u) {
        Ray ray = pending[--waiting];
        bool is_shadow = ray.bounces < 0;
        Hit hit = nothing_within(ray.far);
        bounces += uint(!is_shadow);
        pane_count = 0u;
        is_whole = trace(places.x, ray.origin, ray.heading, 0.0, is_shadow, hit) && is_whole;
        bool is_away = hit.place == NONE;
        for (uint left = is_shadow ? (is_away ? pane_count : 0u) : uint(!is_away); left > 0u; left--) {
            if (is_shadow) hit = panes[left - 1u];
            Surface s = surface_at(hit, ray.heading);
            Material m = material_at(hit, s);
            if (is_shadow) {  // which goes straight on, and loses what glass of this index mirrors from outside
                float beyond, mirrored = fresnel(abs(dot(s.normal, ray.heading)), min(m.ior, 1.0 / m.ior), beyond);
                ray.weight *= m.color * (m.transparency * (1.0 - mirrored));
            } else {
                // Stepping back along the ray too keeps a point in a corner clear of the other wall.
                vec3 above = s.point + s.clearance * (s.face_normal - 2.0 * ray.heading);
                vec3 diffuse = m.color * ((1.0 - m.transparency) * (1.0 - m.reflectance));
                color += ray.weight * (m.emission + diffuse * record(AMBIENT).rgb);
                if (ray.bounces > 0 && m.transparency + m.reflectance > 0.0) add_bounces(ray, s, m, above);
                add_shadows(ray, s, m, diffuse, above);
            }
        }
        if (is_away) {
            vec3 sky = mix(record(BACKGROUND).rgb, record(SKY).rgb, sqrt(clamp(ray.heading.y, 0.0, 1.0)));
            color += is_shadow ? ray.weight : ray.weight * sky;
        }
    }
    uint at = pixel.y * size.x + pixel.x;
    color = min(color, ceiling);
    if (is_first == 0u) color += ROW(vec3, sums, at);
    SET_ROW(sums, at, color);
    if (!is_whole || waiting != 0u) sums[flag] = 1.0;
    if (bounces >= SLOW) sums[marks + turn % 2u] = float(turn);
}
