// Floats by their bits, which no compiler's assumptions about NaN and infinity can change.

const uint INFINITE_BITS = 0x7f800000u;
const float LARGEST = 3.4028234e38;

bool is_nan(uint bits) { return (bits & 0x7fffffffu) > INFINITE_BITS; }

bool is_finite(vec3 p) { return all(lessThan(floatBitsToUint(p) & 0x7fffffffu, uvec3(INFINITE_BITS))); }

// A uint that is ordered as the float is, and back.
uint to_ordered(uint bits) { return bits ^ (uint(int(bits) >> 31) | 0x80000000u); }

float from_ordered(uint ordered) { return uintBitsToFloat(ordered ^ (uint(int(~ordered) >> 31) | 0x80000000u)); }

// The direction of a vector of any size, or `otherwise` if it has none.
vec3 direction(vec3 v, vec3 otherwise) {
    float size = max(max(abs(v.x), abs(v.y)), abs(v.z));
    return size > 1e-37 ? normalize(v / size) : otherwise;
}
