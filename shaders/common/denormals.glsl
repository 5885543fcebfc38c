// Arithmetic on floats below 2^-126, which a device may take for 0. They are read and written by their bits, and are
// worked on magnified by 2^100.

const uint SIGN_BIT = 0x80000000u, LEAST_NORMAL_BITS = 0x00800000u;

float two_to(int n) { return uintBitsToFloat(uint(n + 127) << 23); }

// The float with these bits, times 2^100.
float magnified(uint bits) {
    uint size = bits & ~SIGN_BIT;
    float result = size < LEAST_NORMAL_BITS ? float(size) * two_to(-49) : uintBitsToFloat(size) * two_to(100);
    return uintBitsToFloat(floatBitsToUint(result) | bits & SIGN_BIT);
}

// The bits of x over 2^100.
uint shrunk(float x) {
    uint size = abs(x) < two_to(-26) ? uint(roundEven(abs(x) * two_to(49))) : floatBitsToUint(abs(x) * two_to(-100));
    return size | floatBitsToUint(x) & SIGN_BIT;
}

// (a - b) times 2^100, for points less than 2^-49 apart. On each axis they are then either equal or both tiny.
vec3 magnified_difference(uvec3 a, uvec3 b) {
    precise vec3 difference = vec3(magnified(a.x), magnified(a.y), magnified(a.z))
        - vec3(magnified(b.x), magnified(b.y), magnified(b.z));
    return mix(difference, vec3(0.0), equal(a, b));
}
