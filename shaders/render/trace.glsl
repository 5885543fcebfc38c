// Finding what a ray hits. With INSTANCES defined, the root's tree is over instances, each with a tree of its own.
// ALPHA then adds surfaces that are cut out or blended. With RESUMABLE, a search can be paused (resume.glsl).
//
// No ray slips between triangles. After Woop, Benthin and Wald (2013), corners are sheared so that the ray is an axis,
// and two triangles then work out the very same number for the edge that they share. Boxes are tested with room for
// all rounding, so none hides a triangle that would have been hit.

#include "../common/floats.glsl"
#include "hierarchy.glsl"
#include "scale.glsl"

layout(binding = 0) readonly buffer Nodes { uvec4 nodes[]; };
layout(binding = 1) readonly buffer Triangles { uvec4 triangles[]; };

// The stack holds at most one link for each level, and build_spans bounds the levels, so it cannot overflow.
#ifdef INSTANCES
#include "records.glsl"
const uint STACK = 248u;
#else
const uint STACK = 124u;
#endif
// Nodes that an invocation may visit before the others get to test their triangles.
layout(constant_id = 0) const uint STRIDE = 3u;

const uint LEAVE = NONE - 1u;  // on the stack: the instance ends here
const float FAR = 1e37, SLACK = 1.0 + 1.0 / 131072.0;
const float TIE = 1.0 / 262144.0;  // of a distance, within which two surfaces coincide

const uint TILE = 8u;  // the side of a group's square of rays

// An invocation's place in its tile, along a Z curve: the few lanes whose loads a cache serves together then
// have rays that lie close both ways, and mostly want the same node.
uvec2 place_in_tile() {
    uvec2 bits = uvec2(gl_LocalInvocationIndex) >> uvec2(0, 1);
    return bits & 1u | bits >> 1 & 2u | bits >> 2 & 4u;
}

struct Hit {
    float distance;  // in lengths of the ray's direction
    uint place;      // of the triangle, or NONE
    uint face, instance;
    vec2 weights;  // of the second and third corners
};

Hit nothing_within(float distance) { return Hit(distance, NONE, NONE, NONE, vec2(0.0)); }

// The plane through a point is met at `point * inverse + start`.
struct Slabs { vec3 inverse, start; };

Slabs slabs_of(vec3 origin, vec3 ray) {
    vec3 size = abs(ray), inverse = 1.0 / max(size, 1e-18 * max(max(size.x, size.y), size.z));
    inverse = mix(inverse, -inverse, lessThan(ray, vec3(0.0)));
    return Slabs(inverse, -origin * inverse);
}

// From a box's middle and half sides, which takes half the comparisons that its corners would.
bool meets(Slabs slabs, uvec4 middle, uvec4 reach, float near, float far, out float entry) {
    vec3 halfway = uintBitsToFloat(middle.xyz) * slabs.inverse + slabs.start, sides = uintBitsToFloat(reach.xyz);
    vec3 entries = fma(-sides, abs(slabs.inverse), halfway), exits = fma(sides, abs(slabs.inverse), halfway);
    entry = max(max(entries.x, entries.y), max(entries.z, near));
    return entry <= min(min(exits.x, exits.y), min(exits.z, far)) * SLACK;
}

// A point's dot products with these, from the origin, are where it lies beside the ray and how far along.
struct Shear { vec3 origin, x, y, along; };

Shear shear_of(vec3 origin, vec3 ray) {
    vec3 size = abs(ray);
    bool is_x = size.x >= max(size.y, size.z), is_y = !is_x && size.y >= size.z;
    vec3 slopes = -ray / (is_x ? ray.x : is_y ? ray.y : ray.z);
    vec3 x = is_x ? vec3(slopes.y, 1.0, 0.0) : is_y ? vec3(1.0, slopes.x, 0.0) : vec3(1.0, 0.0, slopes.x);
    vec3 y = is_x ? vec3(slopes.z, 0.0, 1.0) : is_y ? vec3(0.0, slopes.z, 1.0) : vec3(0.0, 1.0, slopes.y);
    return Shear(origin, x, y, ray / dot(ray, ray));
}

#ifdef INSTANCES
// The glass that a shadow's ray has crossed, in no order. Behind more, the shadow is black.
const uint MOST_PANES = 32u;
Hit panes[MOST_PANES];
uint pane_count;

bool is_glass_at(uint instance, uint place);  // in material.glsl

// False if the shadow is black. A ray through an edge hits both its triangles, which is one crossing.
bool add_pane(Hit hit) {
    bool is_new = true;
    for (uint i = 0u; i < pane_count; i++) {
        float most = max(hit.distance, panes[i].distance), least = min(hit.distance, panes[i].distance);
        is_new = is_new && (panes[i].instance != hit.instance || most - least > TIE * most);
    }
    if (is_new && pane_count == MOST_PANES) return false;
    if (is_new) panes[pane_count++] = hit;
    return true;
}
#endif

#ifdef ALPHA
float cover_at(Hit hit);  // in material.glsl: 0 where a surface is cut out, 1 where it is whole, and between to blend

// A ray meets blended surfaces one search at a time, each from the same origin and past the one before. A shadow's ray
// takes them all in one search, in any order.
struct Blending {
    Hit passed;     // the one before, or nothing
    uint is_found;  // whether the nearest hit so far is on one
    float light;    // the share that they leave of a shadow's ray
};

Blending blending;

// A strict order, so that no blended surface is met twice or never. Of objects at one distance, the later is in front.
bool is_before(Hit a, Hit b) {
    if (a.distance != b.distance) return a.distance < b.distance;
    return a.instance != b.instance ? a.instance > b.instance : a.place < b.place;
}

// A ray through an edge or a corner hits all the triangles there. As in a rasterizer, the hit belongs to the one for
// which these are top or left edges.
bool owns_hit(vec3 x, vec3 y, vec3 edges) {
    float winding = sign(edges.x + edges.y + edges.z);
    vec3 across = winding * (x.zxy - x.yzx), up = winding * (y.zxy - y.yzx);
    vec3 leaning = mix(up, across, equal(up, vec3(0.0)));
    return all(greaterThan(mix(vec3(1.0), leaning, equal(edges, vec3(0.0))), vec3(0.0)));
}

void test_blended(Hit found, float cover, bool is_shadow, inout Hit hit) {
    found.distance *= 1.0 - TIE;  // so a decal is in front of the wall on which it lies, and the wall shows through
    bool is_passed = found.place == blending.passed.place && found.instance == blending.passed.instance;
    if (is_passed || !is_before(blending.passed, found) || !is_before(found, hit)) return;
    if (is_shadow) blending.light *= 1.0 - cover;
    else hit = found, blending.is_found = 1u;
}
#endif

// Twice the areas that the ray makes with each edge. Rounding can make one 0, but never give it the wrong sign.
vec3 edges_of(vec3 x, vec3 y) {
    precise vec3 edges = x.yzx * y.zxy - y.yzx * x.zxy;
    return edges;
}

// Improves on `hit`. For a shadow, it lists glass instead, and gives true at anything else.
bool test_triangle(Shear ray, uint place, uint instance, float near, bool is_shadow, inout Hit hit) {
    uvec4 first = triangles[3u * place];
    precise vec3 a = uintBitsToFloat(first.xyz) - ray.origin;
    precise vec3 b = uintBitsToFloat(triangles[3u * place + 1u].xyz) - ray.origin;
    precise vec3 c = uintBitsToFloat(triangles[3u * place + 2u].xyz) - ray.origin;
    vec3 xs = vec3(a.x, b.x, c.x), ys = vec3(a.y, b.y, c.y), zs = vec3(a.z, b.z, c.z);
    precise vec3 x = fma(xs, ray.x.xxx, fma(ys, ray.x.yyy, zs * ray.x.z));
    precise vec3 y = fma(xs, ray.y.xxx, fma(ys, ray.y.yyy, zs * ray.y.z));
    vec3 edges = edges_of(x, y);
    float least = min(min(edges.x, edges.y), edges.z), most = max(max(edges.x, edges.y), edges.z);
#ifdef INSTANCES
    if ((least >= 0.0) != (most <= 0.0)) {
#else
    if (least >= 0.0 || most <= 0.0) {
        if (most - least < 1e-24 && abs(most) < 1e-24) {  // a speck in a large mesh, whose products underflow
            float larger = two_to_the(-max(exponent_of(x), exponent_of(y)));
            x *= larger, y *= larger;
            edges = edges_of(x, y);
            if (all(greaterThanEqual(edges, vec3(0.0))) == all(lessThanEqual(edges, vec3(0.0)))) return false;
        }
#endif
        vec3 weights = edges / (edges.x + edges.y + edges.z);
        // A triangle seen edge-on, or of no area, has edges that are 0 or mere rounding all along its line. So the ray
        // must be between its ends, and the point is moved along it to the ray.
        vec2 lows = vec2(min(min(x.x, x.y), x.z), min(min(y.x, y.y), y.z));
        vec2 highs = vec2(max(max(x.x, x.y), x.z), max(max(y.x, y.y), y.z)), sides = highs - lows;
        bool is_within = max(lows.x, lows.y) <= 0.0 && min(highs.x, highs.y) >= 0.0;
        vec3 places = sides.x > sides.y ? x : y;
        float off = dot(weights, places);
        if (abs(off) > max(sides.x, sides.y) / 65536.0) {
            places *= sign(off);
            float end = min(min(places.x, places.y), places.z);
            vec3 corner = places.x == end ? vec3(1, 0, 0) : places.y == end ? vec3(0, 1, 0) : vec3(0, 0, 1);
            weights = mix(weights, corner, abs(off) / (abs(off) - end));
        }
        float distance = dot(weights.x * a + weights.y * b + weights.z * c, ray.along);
#ifdef INSTANCES
        // A floor's distance needs no weights, whose errors grow with its size.
        vec3 level = vec3(equal(a, b)) * vec3(equal(a, c)), reaches = ray.along * mat3(a, b, c);
        float slope = dot(level, ray.along), exact = dot(level, a) * dot(ray.along, ray.along) / slope;
        bool is_sound = slope != 0.0 && abs(exact - distance) <= TIE * dot(abs(reaches), vec3(1.0));
        if (level.x + level.y + level.z == 1.0 && is_sound) distance = exact;
#endif
        bool is_nearer = distance < hit.distance || (distance == hit.distance && first.w < hit.face);
#ifdef INSTANCES
        // Where two objects coincide, what is not glass is seen, and then the later one.
        bool is_tied = hit.place != NONE && hit.instance != instance && abs(distance - hit.distance) <= TIE * distance;
#ifdef ALPHA
        is_tied = is_tied && blending.is_found == 0u;
#endif
        if (is_tied) {
            bool is_glass = is_glass_at(instance, place);
            is_nearer = is_glass == is_glass_at(hit.instance, hit.place) ? instance > hit.instance : !is_glass;
        }
#endif
        Hit found = Hit(distance, place, first.w, instance, weights.yz);
#ifdef ALPHA
        if (!is_within || distance < near || distance > hit.distance * SLACK) return false;
        float cover = cover_at(found);
        if (cover == 0.0) return false;
        if (cover < 1.0 && !(is_shadow && is_glass_at(instance, place))) {
            if (owns_hit(x, y, edges)) test_blended(found, cover, is_shadow, hit);
            return false;
        }
        if (is_nearer) blending.is_found = 0u;
#endif
        if (is_within && distance >= near && is_nearer) {
#ifdef INSTANCES
            if (is_shadow && is_glass_at(instance, place)) {
                if (add_pane(found)) return false;
            }
#endif
            hit = found;
            return is_shadow;
        }
    }
    return false;
}

#ifdef RESUMABLE
// With a STRIDE of 1, a step takes under 50 turns of loops, and invocations in step share them.
const uint STEPS_A_LAUNCH = 1024u;

// Where a search stands.
struct Walk { uint link, height, instance; Slabs slabs; Shear shear; };

struct Search {
    uint is_under_way;
    Walk walk;
    Hit hit;
    uint stack[STACK];
#ifdef INSTANCES
    Blending blending;
    uint pane_count;
    Hit panes[MOST_PANES];
#endif
};

bool is_resuming;
Walk walk;
uint stack[STACK];
#endif

void trace(uint root, vec3 origin, vec3 ray, float near, bool is_shadow, inout Hit hit) {
#ifndef RESUMABLE
    uint stack[STACK];
#endif
    uint height = 1u, link = root, instance = 0u;
    stack[0] = NONE;
    Slabs slabs = slabs_of(origin, ray);
#ifdef INSTANCES
    Shear shear = Shear(origin, ray, ray, ray);  // each instance sets its own
#else
    Shear shear = shear_of(origin, ray);
#endif
#ifdef RESUMABLE
    if (is_resuming) {
        link = walk.link, height = walk.height, instance = walk.instance, slabs = walk.slabs, shear = walk.shear;
    }
    for (uint steps = 0u; steps < STEPS_A_LAUNCH && link != NONE; steps++) {
#else
    while (link != NONE) {
#endif
        for (uint step = 0u; step < STRIDE && link < LEAF; step++) {
            uvec4 left = nodes[4u * link], left_reach = nodes[4u * link + 1u];
            uvec4 right = nodes[4u * link + 2u], right_reach = nodes[4u * link + 3u];
            float to_left, to_right;
            bool meets_left = meets(slabs, left, left_reach, near, hit.distance, to_left);
            bool meets_right = meets(slabs, right, right_reach, near, hit.distance, to_right);
            bool goes_left = meets_left && (!meets_right || to_left <= to_right);
            link = goes_left ? left.w : right.w;
            if (meets_left && meets_right) stack[height++] = goes_left ? right.w : left.w;
            if (!meets_left && !meets_right) link = stack[--height];
        }
        if (link - LEAF < INSTANCE - LEAF) {
            link = test_triangle(shear, link - LEAF, instance, near, is_shadow, hit) ? NONE : stack[--height];
        }
#ifdef INSTANCES
        else if (link == LEAVE) {
            slabs = slabs_of(origin, ray);
            link = stack[--height];
        } else if (link >= INSTANCE && link != NONE) {
            instance = link - INSTANCE;
            uint row = instance_row(instance);
            mat3 turn = rows_at(row + TO_MODEL);
            vec3 own_origin = (origin - place_at(row)) * turn, own_ray = ray * turn;
            slabs = slabs_of(own_origin, own_ray), shear = shear_of(own_origin, own_ray);
            if (height > 1u) stack[height++] = LEAVE;
            link = records[row + TREE].x;
            if (link == NONE) link = stack[--height];
        }
#endif
    }
#ifdef RESUMABLE
    walk = Walk(link, height, instance, slabs, shear);
#endif
}
