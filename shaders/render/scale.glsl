// Bringing a mesh of any size into the range where float32 holds the products of a ray's test. Scaling by a power of
// two is exact. It is done on the bits, since a device may flush a denormal to zero in any arithmetic.

float two_to_the(int power) { return uintBitsToFloat(uint(127 + clamp(power, -127, 127)) << 23); }

// Of the largest component; -126 for all that is denormal or 0.
int exponent_of(vec3 v) {
    uvec3 bits = floatBitsToUint(v) & 0x7fffffffu;
    return max(int(max(max(bits.x, bits.y), bits.z) >> 23), 1) - 127;
}

// Times two to a power. A result that is denormal may be 0.
float scaled(float value, int power) {
    uint bits = floatBitsToUint(value), exponent = bits >> 23 & 0xffu;
    float whole = float(bits & 0x7fffffu | (exponent != 0u ? 0x800000u : 0u));
    int total = int(max(exponent, 1u)) - 150 + power;
    precise float size = whole * two_to_the(total / 2) * two_to_the(total - total / 2);
    return uintBitsToFloat(floatBitsToUint(size) | bits & 0x80000000u);
}

vec3 scaled(vec3 v, int power) { return vec3(scaled(v.x, power), scaled(v.y, power), scaled(v.z, power)); }

// The bits of a length times two to a power, denormal or not.
uint scaled_bits(float size, int power) {
    float units = scaled(size, power + 149);  // of the smallest denormal
    return units < 8388608.0 ? uint(units + 0.5) : floatBitsToUint(scaled(size, power));
}

// The power of two by which a mesh is scaled, from the exponent of its largest coordinate. It is 0 for ordinary sizes.
int mesh_power(int exponent) { return exponent < -20 ? -exponent : min(40 - exponent, 0); }
