// NumPy's numbers by their bits, so that a device needs no feature to move, compare or convert any of them.
//
// A value is a uvec2 with the low word first. An integer is extended to 64 bits, and a bool is 0 or 1. A float of any
// width starts at the top, so that its sign and exponent are always in .y.

#include "../common/numbers.glsl"

// A type is one of these kinds, plus the logarithm of its bytes.
const uint UNSIGNED = 0u, SIGNED = 4u, FLOATING = 8u, BOOL = 12u;
const uint FLOAT16 = FLOATING + 1u, FLOAT32 = FLOATING + 2u, FLOAT64 = FLOATING + 3u;

const uint SIGN = 0x80000000u;
const uvec2 ZERO = uvec2(0u);

bool is_signed(uint type) { return (type & 12u) == SIGNED; }
bool is_float(uint type) { return (type & 12u) == FLOATING; }
uint bytes_in(uint type) { return 1u << (type & 3u); }
uint bits_in(uint type) { return 8u << (type & 3u); }

// The value of an element that is in the low bits of `stored`, whatever lies above it.
uvec2 from_stored(uvec2 stored, uint type) {
    if (bytes_in(type) == 8u) return stored;
    uint spare = 32u - bits_in(type), top = stored.x << spare;
    uvec2 integer = is_signed(type) ? uvec2(int(top) >> spare, int(top) >> 31) : uvec2(top >> spare, 0u);
    return is_float(type) ? uvec2(0u, top) : type == BOOL ? uvec2(top != 0u, 0u) : integer;
}

uvec2 to_stored(uvec2 value, uint type) {
    if (bytes_in(type) == 8u) return value;
    uint spare = 32u - bits_in(type);
    return uvec2((is_float(type) ? value.y : value.x << spare) >> spare, 0u);
}

uvec2 negated_integer(uvec2 a) { return added(~a, uvec2(1u, 0u)); }

bool has_sign(uvec2 a) { return a.y >= SIGN; }

// Of floats. The exponent's lowest bit is at `exponent_shift` in the high word.

uint exponent_shift(uint type) { return type == FLOAT16 ? 26u : type == FLOAT32 ? 23u : 20u; }
int bias_of(uint type) { return type == FLOAT16 ? 15 : type == FLOAT32 ? 127 : 1023; }
uvec2 one_of(uint type) { return uvec2(0u, uint(bias_of(type)) << exponent_shift(type)); }
uvec2 infinity_of(uint type) { return uvec2(0u, uint(2 * bias_of(type) + 1) << exponent_shift(type)); }
uvec2 nan_of(uint type) { return uvec2(0u, infinity_of(type).y | 1u << exponent_shift(type) - 1u); }

uvec2 magnitude(uvec2 a) { return uvec2(a.x, a.y & ~SIGN); }
uvec2 negated(uvec2 a) { return uvec2(a.x, a.y ^ SIGN); }
uvec2 with_sign_of(uvec2 a, uvec2 other) { return uvec2(a.x, a.y & ~SIGN | other.y & SIGN); }

bool is_zero(uvec2 a) { return (a.x | a.y & ~SIGN) == 0u; }
bool is_finite(uvec2 a, uint type) { return (a.y & ~SIGN) < infinity_of(type).y; }
bool is_nan(uvec2 a, uint type) { return (a.y & ~SIGN | min(a.x, 1u)) > infinity_of(type).y; }

// An unsigned number that is ordered as the floats are, with -0 just below 0, and back.
uvec2 to_ordered(uvec2 a, uint type) {
    uint flip = uint(int(a.y) >> 31);
    return uvec2(type == FLOAT64 ? a.x ^ flip : 0u, a.y ^ (flip | SIGN));
}

uvec2 from_ordered(uvec2 key, uint type) {
    uint flip = uint(int(~key.y) >> 31);
    return uvec2(type == FLOAT64 ? key.x ^ flip : 0u, key.y ^ (flip | SIGN));
}
