#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Correlation of a float32 or float64 image by the direct sum, in floating point made of 32-bit integers.
//
// Products keep 64 bits and any exponent, and the sum is rounded once. So nothing underflows or overflows on the way,
// denormals count on a device that flushes them, and no device needs float64. It is plain and slow: it serves float64
// images, and the few results of a float32 image that unusual.glsl casts doubt on.
//
// Launch `stride` invocations. Each makes every `stride`th element of the target from `first` to `end`.

layout(local_size_x = 64) in;

#include "../common/border.glsl"

layout(constant_id = 0) const int BITS = 32;  // or 64

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(binding = 2) readonly buffer Taps { uvec2 taps[]; };  // float64, by rows
layout(binding = 3) readonly buffer Unusual { uint unusual; };

layout(push_constant) uniform Arguments {
    uvec2 fill;             // the border's constant, as float64
    uvec2 least_spreading;  // as float64: NaN and infinity under a tap of less magnitude are left out
    int source_width, source_height, target_width, channels;
    int origin_x, origin_y, taps_width, taps_height;
    int mode;
    int first, end, stride;
    uint only_if;  // nothing is done unless `unusual` has one of these bits; 0 for always
    uint trusted;  // as float32: a finite element of the target of at least this magnitude is kept; 0 for none
};

const uint SIGN = 0x80000000u, INFINITY32 = 0x7F800000u;
const uint POSITIVE = 1u, NEGATIVE = 2u, NOT_A_NUMBER = POSITIVE | NEGATIVE;  // infinities, which add up as bits

// ±mantissa * 2^(exponent - 63). Words go from low to high. If it is not finite, a mantissa of 0 means infinity.
struct Number {
    uvec2 mantissa;
    int exponent;
    bool is_negative, is_finite;
};

// The number in a float's words, which has an exponent of `width` bits. The low word of a float32 is 0.
Number decode(uvec2 words, const int width) {
    int most = (1 << width) - 1, field = int(words.y >> (31 - width)) & most;
    uvec2 mantissa = uvec2(words.x << width, (words.y << width | words.x >> (32 - width)) & ~SIGN);
    if (field > 0 && field < most) mantissa.y |= SIGN;
    return Number(mantissa, max(field, 1) - most / 2, words.y >= SIGN, field < most);
}

Number load(int x, int y, int channel) {
    int column = border(x, source_width, mode), row = border(y, source_height, mode);
    if (min(column, row) < 0) return decode(fill, 11);
    int at = (row * source_width + column) * channels + channel;
    if (BITS == 32) return decode(uvec2(0u, source[at]), 8);
    return decode(uvec2(source[2 * at], source[2 * at + 1]), 11);
}

// Integers of 96 bits, in two's complement.
uvec3 add(uvec3 a, uvec3 b) {
    uint low_carry, middle_carry, second_carry;
    uint low = uaddCarry(a.x, b.x, low_carry);
    uint middle = uaddCarry(uaddCarry(a.y, b.y, middle_carry), low_carry, second_carry);
    return uvec3(low, middle, a.z + b.z + middle_carry + second_carry);
}

uvec3 negate(uvec3 a) { return add(~a, uvec3(1, 0, 0)); }

uvec3 shift_right(uvec3 a, int count) {
    uint sign = uint(int(a.z) >> 31), bits = uint(count) % 32u;
    a = count >= 96 ? uvec3(sign) : count >= 64 ? uvec3(a.z, sign, sign) : count >= 32 ? uvec3(a.yz, sign) : a;
    return a >> bits | uvec3(a.yz, sign) << 1 << (31u - bits);
}

uvec3 shift_left(uvec3 a, int count) {
    uint bits = uint(count) % 32u;
    a = count >= 64 ? uvec3(0, 0, a.x) : count >= 32 ? uvec3(0, a.xy) : a;
    return a << bits | uvec3(0, a.xy) >> 1 >> (31u - bits);
}

// The upper 64 bits of a product, to within 3.
uvec3 multiply(uvec2 a, uvec2 b) {
    uvec3 upper, lower;
    umulExtended(a.yyx, b.yxy, upper, lower);
    return add(add(uvec3(lower.x, upper.x, 0), uvec3(upper.y, 0, 0)), uvec3(upper.z, 0, 0));
}

// The words of the float nearest to sum * 2^exponent, the last of which has the sign.
uvec2 encode(uvec3 sum, int exponent, uint infinities) {
    const int FRACTION = BITS == 32 ? 23 : 52, MOST = BITS == 32 ? 255 : 2047;
    bool is_negative = infinities == 0u ? sum.z >= SIGN : infinities == NEGATIVE;
    uvec3 magnitude = sum.z >= SIGN ? negate(sum) : sum;
    ivec3 highest = findMSB(magnitude);
    int top = highest.z >= 0 ? highest.z + 64 : highest.y >= 0 ? highest.y + 32 : highest.x;
    int field = exponent + top + MOST / 2;

    uvec3 words = uvec3(0);
    if (infinities != 0u || (top >= 0 && field >= MOST)) {
        words = shift_left(uvec3(2 * MOST + (infinities == NOT_A_NUMBER ? 1 : 0), 0, 0), FRACTION - 1);
    } else if (top >= 0) {
        uvec3 halves = shift_right(shift_left(magnitude, 94 - top), 93 - FRACTION + max(1 - field, 0));
        uvec3 rounded = shift_right(add(halves, uvec3(1, 0, 0)), 1);
        words = add(shift_left(uvec3(max(field - 1, 0), 0, 0), FRACTION), rounded);  // its leading 1 adds to the field
    }
    return (BITS == 32 ? uvec2(0u, words.x) : words.xy) | uvec2(0u, is_negative ? SIGN : 0u);
}

bool spreads(uvec2 tap) {
    uint high = tap.y & ~SIGN;
    return high > least_spreading.y || (high == least_spreading.y && tap.x >= least_spreading.x);
}

uvec2 correlate(int x, int y, int channel) {
    uvec3 sum = uvec3(0);
    int exponent = -4096;  // of the largest product so far
    uint infinities = 0u;
    int i = 0, j = 0;  // one loop for both, so that it takes as many turns as there are taps
    [[dont_unroll]] for (int k = 0; k < taps_width * taps_height && infinities != NOT_A_NUMBER; k++) {
        uvec2 tap_words = taps[k];
        Number tap = decode(tap_words, 11), value = load(x + origin_x + i, y + origin_y + j, channel);
        bool is_negative = tap.is_negative != value.is_negative;
        bool is_tap_zero = tap.mantissa == uvec2(0), is_value_zero = value.mantissa == uvec2(0);
        if (!value.is_finite) {
            uint product = !is_value_zero || is_tap_zero ? NOT_A_NUMBER : is_negative ? NEGATIVE : POSITIVE;
            infinities |= spreads(tap_words) ? product : 0u;
        } else if (!is_tap_zero && !is_value_zero) {
            int own = tap.exponent + value.exponent, larger = max(own, exponent);
            uvec3 product = shift_right(multiply(tap.mantissa, value.mantissa), larger - own);
            sum = add(shift_right(sum, larger - exponent), is_negative ? negate(product) : product);
            exponent = larger;
        }
        i = i + 1 < taps_width ? i + 1 : 0;
        j += i == 0 ? 1 : 0;
    }
    return encode(sum, exponent - 62, infinities);
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= stride) return;
    if (only_if != 0u) {
        if ((unusual & only_if) == 0u) return;
    }
    [[dont_unroll]] for (int at = first + id; at < end; at += stride) {
        if (trusted != 0u) {
            uint magnitude = target[at] & ~SIGN;
            if (magnitude >= trusted && magnitude < INFINITY32) continue;
        }
        int pixel = at / channels;
        uvec2 words = correlate(pixel % target_width, pixel / target_width, at % channels);
        if (BITS == 32) {
            target[at] = words.y;
        } else {
            target[2 * at] = words.x;
            target[2 * at + 1] = words.y;
        }
    }
}
