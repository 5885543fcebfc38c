// What the layers hold of a pixel. A blended surface is seen however thin it is.

struct Seen {
    float depth;  // infinite on a miss
    float normal[3];
    uint instance, face;
};

// Of a camera's ray that has been traced.
Seen seen_at(Hit hit, vec3 ray) {
    uint depth = INFINITE_BITS;
    vec3 normal = vec3(0.0);
    if (hit.place != NONE) {
        float distance = blending.is_found != 0u ? hit.distance / (1.0 - TIE) : hit.distance;
        normal = surface_at(hit, ray).normal;
        depth = floatBitsToUint(distance * dot(ray, record(AHEAD).xyz));
    }
    return Seen(uintBitsToFloat(depth), float[3](normal.x, normal.y, normal.z), hit.instance, hit.face);
}
