// Numbers with the range and the digits of float64, in integers, so that a device needs no float64 to read or write it.

// It is digits * 2^(power - 62). The digits have their low word first and, unless they are 0, bit 62 as their highest.
struct Number { uvec2 digits; int power; bool is_negative; };

const int OF_ZERO = -5000, OF_NO_NUMBER = 5000;  // powers; the latter is that of infinity and NaN
const uint NAN_BITS = 0x7fc00000u;

// Number `at` of a buffer of uints that holds float64, or else float32.
#define NUMBER(words, at, is_double) \
    ((is_double) ? from_double(uvec2(words[2u * (at)], words[2u * (at) + 1u])) : from_float_bits(words[at]))

uvec2 shifted_left(uvec2 a, uint n) {
    uint m = n & 31u;
    return n < 32u ? uvec2(a.x << m, a.y << m | a.x >> 1 >> (31u - m)) : uvec2(0u, a.x << m);
}

uvec2 shifted_right(uvec2 a, uint n) {
    uint m = n & 31u;
    return n < 32u ? uvec2(a.x >> m | a.y << 1 << (31u - m), a.y >> m) : uvec2(n < 64u ? a.y >> m : 0u, 0u);
}

uvec2 added(uvec2 a, uvec2 b) { return a + b + uvec2(0u, uint(a.x + b.x < a.x)); }

bool is_less(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : a.y < b.y; }

Number normalized(uvec2 digits, int power, bool is_negative) {
    int top = digits.y != 0u ? 32 + findMSB(digits.y) : findMSB(digits.x);
    digits = top == 63 ? shifted_right(digits, 1u) : shifted_left(digits, uint(62 - top));
    return Number(digits, top < 0 ? OF_ZERO : power + top - 62, is_negative && top >= 0);
}

Number from_double(uvec2 bits) {
    int field = int(bits.y >> 20 & 0x7ffu), power = field == 0x7ff ? OF_NO_NUMBER : max(field, 1) - 1023;
    return normalized(uvec2(bits.x, bits.y & 0xfffffu | uint(field > 0) << 20), power + 10, int(bits.y) < 0);
}

Number from_float_bits(uint bits) {
    int field = int(bits >> 23 & 0xffu), power = field == 0xff ? OF_NO_NUMBER : max(field, 1) - 127;
    return normalized(uvec2(0u, bits & 0x7fffffu | uint(field > 0) << 23), power + 7, int(bits) < 0);
}

// x * 2^power
Number from_float(float x, int power) {
    Number n = from_float_bits(floatBitsToUint(x));
    n.power += n.power == OF_ZERO ? 0 : power;
    return n;
}

// The bits of the nearest float64.
uvec2 to_double(Number n) {
    int field = n.power + 1023;
    uvec2 halves = shifted_right(n.digits, uint(9 + max(1 - field, 0)));
    uvec2 bits = shifted_right(added(halves, uvec2(1u, 0u)), 1u) + uvec2(0u, uint(max(field - 1, 0)) << 20);
    return (field > 0x7fe ? uvec2(0u, 0x7ff00000u) : bits) | uvec2(0u, uint(n.is_negative) << 31);
}

Number sum_of(Number a, Number b) {
    int power = max(a.power, b.power);
    uvec2 x = shifted_right(a.digits, uint(power - a.power)), y = shifted_right(b.digits, uint(power - b.power));
    if (a.is_negative == b.is_negative) return normalized(added(x, y), power, a.is_negative);
    bool swaps = is_less(x, y);
    return normalized(~added(~(swaps ? y : x), swaps ? x : y), power, a.is_negative != swaps);
}

Number difference_of(Number a, Number b) { return sum_of(a, Number(b.digits, b.power, !b.is_negative)); }

float power_of_two(int n) { return n < -126 ? 0.0 : uintBitsToFloat(uint(min(n, 127) + 127) << 23); }

// The number over 2^power, which is 1 to 2 in size: rounded, and what the rounding lost.
vec2 mantissa_of(Number n) {
    vec3 parts = vec3(n.digits.y >> 7, (n.digits.y & 0x7fu) << 17 | n.digits.x >> 15, n.digits.x & 0x7fffu)
        * vec3(power_of_two(-23), power_of_two(-47), power_of_two(-62));
    precise float rounded = parts.x + parts.y, lost = parts.y - (rounded - parts.x) + parts.z;
    return n.is_negative ? -vec2(rounded, lost) : vec2(rounded, lost);
}

// n * 2^exponent, which is over 10^38 in size where float32 cannot hold it.
float to_float(Number n, int exponent) { return mantissa_of(n).x * power_of_two(n.power + exponent); }

Number product_of(Number n, float x) { return from_float(mantissa_of(n).x * x, n.power); }

float ratio_of(Number a, Number b) { return mantissa_of(a).x / mantissa_of(b).x * power_of_two(a.power - b.power); }
