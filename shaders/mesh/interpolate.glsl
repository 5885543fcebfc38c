// The includer declares `sampled`, a grid of vec2 whose samples are `stride` cells apart.

// The first component at a place given in cells, from the eight samples round it.
float interpolate(vec3 place, ivec3 samples, float stride) {
    vec3 p = place / stride;
    ivec3 low = clamp(ivec3(p), ivec3(0), samples - 2);
    float sum = 0.0;
    [[unroll]] for (int corner = 0; corner < 8; corner++) {
        ivec3 at = low + ivec3(corner / 4, corner / 2 % 2, corner % 2);
        vec3 weights = 1.0 - abs(p - vec3(at));
        sum += weights.x * weights.y * weights.z * sampled[(at.x * samples.y + at.y) * samples.z + at.z].x;
    }
    return sum;
}
