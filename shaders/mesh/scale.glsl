// Floats of any size, times powers of two. They are taken apart by their bits, since a device may take a float under
// 2^-126 for 0.

#include "../common/denormals.glsl"

const int NO_EXPONENT = -10000;  // of 0

// The n for which 2^n <= abs(x) < 2^(n + 1). Infinity and NaN have 128.
int exponent_of(float x) {
    uint size = floatBitsToUint(x) & ~SIGN_BIT;
    return size >= LEAST_NORMAL_BITS ? int(size >> 23) - 127 : size == 0u ? NO_EXPONENT : findMSB(size) - 149;
}

int greatest_exponent(vec3 v) { return max(max(exponent_of(v.x), exponent_of(v.y)), exponent_of(v.z)); }

// x times 2^n, for any n.
float scaled(float x, int n) {
    uint bits = floatBitsToUint(x), size = bits & ~SIGN_BIT;
    if (size == 0u || size >= INFINITE_BITS) return x;
    int exponent = exponent_of(x) + n;
    uint digits = (size < LEAST_NORMAL_BITS ? size << 23 - findMSB(size) : size) & LEAST_NORMAL_BITS - 1u;
    uint normal = uint(clamp(exponent, -126, 128) + 127) << 23 | (exponent > 127 ? 0u : digits);
    uint denormal = ((digits | LEAST_NORMAL_BITS) >> clamp(-127 - exponent, 0, 31)) + 1u >> 1;
    return uintBitsToFloat(bits & SIGN_BIT | (exponent < -126 ? denormal : normal));
}

vec3 scaled(vec3 v, int n) { return vec3(scaled(v.x, n), scaled(v.y, n), scaled(v.z, n)); }
