// What a ray brings to its pixel, by Whitted's recursive ray tracing.
//
// A hit does not trace its shadows, reflection and refraction itself. It lists them, each with the light that it would
// bring, and one loop traces all: so invocations stay in step whatever kind of ray each has, and hold little meanwhile.

#include "surface.glsl"
#include "material.glsl"

// Rays that can wait: at least the lights plus the depth plus 1. With ALPHA, the depth plus 1 more.
layout(constant_id = 1) const uint PENDING = 16u;

const float FAINT = 1.0 / 1024.0;  // a ray that would bring less is not traced
const float SHORT = 0.9999;        // of the way to a lamp, which may lie on a ceiling

struct Ray {
    vec3 origin;
    float far;
    vec3 heading;
    int bounces;  // that it may still make; -1 for a shadow
    vec3 weight;
#ifdef ALPHA
    float near;  // the distance, place and instance of the blended surface that it has passed
    uint passed_place, passed_instance;
#endif
};

Ray pending[PENDING];
uint waiting = 0u;

#ifdef ALPHA
float shaded_cover = 1.0;  // of the surface whose rays are being listed
#endif

void add(vec3 origin, vec3 heading, float far, int bounces, vec3 weight) {
    float faint = bounces < 0 ? FAINT * min(4.0 / float(records[PLACES].z), 1.0) : FAINT;  // many dim lights add up
#ifdef ALPHA
    if (bounces < 0) faint *= shaded_cover;  // and so do many thin layers
#endif
    if (max(max(weight.r, weight.g), weight.b) < faint) return;
#ifdef ALPHA
    pending[waiting++] = Ray(origin, far, heading, bounces, weight, 0.0, NONE, NONE);
#else
    pending[waiting++] = Ray(origin, far, heading, bounces, weight);
#endif
}

void add_camera_ray(vec2 from_middle) {
    add(record(EYE).xyz, camera_ray(from_middle), FAR, int(records[PLACES].w), vec3(1.0));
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
    for (uint row = places.y; row < places.y + LIGHT_ROWS * places.z; row += LIGHT_ROWS) {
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

// Makes ready to trace a ray, and gives the distance from which it looks.
float begin_search(Ray ray) {
    pane_count = 0u;
#ifdef ALPHA
    blending = Blending(Hit(ray.near, ray.passed_place, NONE, ray.passed_instance, vec2(0.0)), 0u, 1.0);
    return ray.near;
#else
    return 0.0;
#endif
}

#ifdef ALPHA
// What a blended surface does not cover goes straight on, and keeps its bounces.
void add_rest(Ray ray, Hit hit, float cover) {
    ray.weight *= 1.0 - cover;
    ray.near = hit.distance, ray.passed_place = hit.place, ray.passed_instance = hit.instance;
    if (max(max(ray.weight.r, ray.weight.g), ray.weight.b) >= FAINT) pending[waiting++] = ray;
}
#endif

// Adds the light of a ray that has been traced, and lists the rays that follow from it.
void follow(Ray ray, Hit hit, inout vec3 color) {
    bool is_shadow = ray.bounces < 0, is_away = hit.place == NONE;
#ifdef ALPHA
    ray.weight *= blending.light;
#endif
    for (uint left = is_shadow ? (is_away ? pane_count : 0u) : uint(!is_away); left > 0u; left--) {
        if (is_shadow) hit = panes[left - 1u];
        Surface s = surface_at(hit, ray.heading);
        Material m = material_at(hit, s);
#ifdef ALPHA
        shaded_cover = is_shadow || blending.is_found != 0u ? cover_at(hit) : 1.0;
#endif
        if (is_shadow) {  // which goes straight on, and loses what glass of this index mirrors from outside
            float beyond, mirrored = fresnel(abs(dot(s.normal, ray.heading)), min(m.ior, 1.0 / m.ior), beyond);
            vec3 passed = m.color * (m.transparency * (1.0 - mirrored));
#ifdef ALPHA
            passed = mix(vec3(1.0), passed, shaded_cover);
#endif
            ray.weight *= passed;
        } else {
#ifdef ALPHA
            add_rest(ray, hit, shaded_cover);
            ray.weight *= shaded_cover;
#endif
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
