// Exponentials, logarithms, powers and angles, from their Taylor series.
//
// GLSL has none of these for doubles. For floats Vulkan asks little of them: sin() may be off by 2^-11, pow() is
// undefined for a negative base, and tanh() may overflow on its way to 1.

// Each constant in parts is their sum. All but the last part are short enough for exact products with a count.
#ifdef DOUBLE
const real LN2_PARTS[2] = {0.6931471805601177lf, -1.7239444525614835e-13lf};
const real QUARTER_TURN_PARTS[4] = {
    1.5707963276654482lf, -8.705515692000731e-10lf, -3.503434396954818e-19lf, -1.1351118607522202e-28lf};
const int LARGE_ANGLE = 22, TURN_WORDS = 6;  // the exponent from which those parts are too long; see `large_angle`
const int EXP_TERMS = 14, LOG_TERMS = 12, ANGLE_TERMS = 9, ARCTAN_TERMS = 22;
#else
const real LN2_PARTS[2] = {0.693145751953125, 1.4286068203094173e-06};
const real QUARTER_TURN_PARTS[4] = {
    1.57080078125, -4.453584551811218e-06, -8.706138032721356e-10, 6.223372171896613e-14};
const int LARGE_ANGLE = 12, TURN_WORDS = 4;
const int EXP_TERMS = 8, LOG_TERMS = 6, ANGLE_TERMS = 5, ARCTAN_TERMS = 9;
#endif

const real PI = real(3.141592653589793lf), LOG2_E = real(1.4426950408889634lf), ROOT_2 = real(1.4142135623730951lf);
const real BEYOND_EXP = 0.7 * (BIAS + FRACTION_BITS + 2);  // exp() of this is infinite, and of its negative zero
const int NEGLIGIBLE = -FRACTION_BITS / 2 - 3;  // the exponent below which x * x is nothing beside 1

const real INVERSE_FACTORIALS[18] = {
    real(1 / 1.0lf), real(1 / 1.0lf), real(1 / 2.0lf), real(1 / 6.0lf), real(1 / 24.0lf), real(1 / 120.0lf),
    real(1 / 720.0lf), real(1 / 5040.0lf), real(1 / 40320.0lf), real(1 / 362880.0lf), real(1 / 3628800.0lf),
    real(1 / 39916800.0lf), real(1 / 479001600.0lf), real(1 / 6227020800.0lf), real(1 / 87178291200.0lf),
    real(1 / 1307674368000.0lf), real(1 / 20922789888000.0lf), real(1 / 355687428096000.0lf)};
const real INVERSE_ODDS[22] = {
    real(1 / 1.0lf), real(1 / 3.0lf), real(1 / 5.0lf), real(1 / 7.0lf), real(1 / 9.0lf), real(1 / 11.0lf),
    real(1 / 13.0lf), real(1 / 15.0lf), real(1 / 17.0lf), real(1 / 19.0lf), real(1 / 21.0lf), real(1 / 23.0lf),
    real(1 / 25.0lf), real(1 / 27.0lf), real(1 / 29.0lf), real(1 / 31.0lf), real(1 / 33.0lf), real(1 / 35.0lf),
    real(1 / 37.0lf), real(1 / 39.0lf), real(1 / 41.0lf), real(1 / 43.0lf)};

// The binary digits of 2 / pi. The first word is its whole part.
const uint TWO_OVER_PI[39] = uint[](
    0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu, 0xdebbc561u,
    0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u, 0x2ebb4484u, 0xe99c7026u,
    0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu,
    0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u,
    0x1f8d5d08u, 0x56033046u, 0xfc7b6babu);

real nearest_whole(real x) { return floor(x + 0.5); }

// The number, brought to within 2^-limit and 2^limit in size. Zero becomes the least.
real with_size_within(uvec2 a, int limit) {
    int exponent = exponent_of(a);
    return real_of(abs(exponent) < limit ? a : with_sign_of(bits_of(two_to(exponent < 0 ? -limit : limit)), a));
}

// exp(x) - 1 - x
real exp_series(real x) {
    real series = INVERSE_FACTORIALS[EXP_TERMS - 1];
    [[unroll]] for (int n = 2; n < EXP_TERMS - 1; n++) series = series * x + INVERSE_FACTORIALS[EXP_TERMS - n];
    return x * (x * series);
}

// exp(high + low) is 2^twos * (1 + x + y), of which y is much the smallest.
struct Growth { real x, y; int twos; };

Growth growth_of(real high, real low) {
    real twos = nearest_whole(high * LOG2_E);
    precise real exact = high - twos * LN2_PARTS[0], rest = low - twos * LN2_PARTS[1];
    precise real x = exact + rest, lost = exact - x + rest;
    precise real y = exp_series(x) + lost;
    return Growth(x, y, int(twos));
}

uvec2 exp_of_sum(real high, real low) {
    Growth growth = growth_of(clamp(high, -BEYOND_EXP, BEYOND_EXP), abs(high) < BEYOND_EXP ? low : 0.0);
    precise real sum = 1.0 + growth.x, mantissa = sum + (1.0 - sum + growth.x + growth.y);
    return scaled(mantissa, growth.twos);
}

uvec2 exponential(uvec2 a) { return is_nan(a) ? a : exp_of_sum(with_size_within(a, FRACTION_BITS + 4), 0.0); }

uvec2 hyperbolic_tangent(uvec2 a) {
    if (is_nan(a) || exponent_of(a) < NEGLIGIBLE) return a;
    if (exponent_of(a) >= 5) return with_sign_of(ONE, a);
    Growth growth = growth_of(2.0 * real_of(magnitude(a)), 0.0);
    real scale = two_to(growth.twos);
    precise real less_one = scale * (growth.x + growth.y) + (scale - 1.0);  // exp(2 |a|) - 1
    return with_sign_of(bits_of(growth.twos > FRACTION_BITS + 2 ? 1.0 : quotient(less_one, less_one + 2.0)), a);
}

// The size of a finite number other than zero is (1 + x) * 2^twos, where x is returned and is as small as can be.
real excess_of(uvec2 a, out int twos) {
    real mantissa = split(a, twos);
    twos += int(mantissa > ROOT_2);
    precise real excess = (mantissa > ROOT_2 ? 0.5 * mantissa : mantissa) - 1.0;
    return excess;
}

// log(1 + x) is s * (2 + log_series(s)), where s = x / (2 + x).
real log_series(real s) {
    real square = s * s, series = INVERSE_ODDS[LOG_TERMS - 1];
    [[unroll]] for (int n = 2; n < LOG_TERMS; n++) series = series * square + INVERSE_ODDS[LOG_TERMS - n];
    return 2.0 * square * series;
}

uvec2 logarithm(uvec2 a, bool is_binary) {
    if (is_zero(a)) return negated(INFINITE);
    if (has_sign(a) || !is_finite(a)) return a == INFINITE ? a : NOT_A_NUMBER;
    int twos;
    real x = excess_of(a, twos), s = x / (2.0 + x);
    real shortfall = s * (x - log_series(s));  // of log(1 + x) from x, since 2 s = x - s x
    precise real natural = real(twos) * LN2_PARTS[1] - shortfall + x + real(twos) * LN2_PARTS[0];
    precise real binary = (x - shortfall) * LOG2_E + real(twos);
    return bits_of(is_binary ? binary : natural);
}

// The logarithm of a size as the result plus `low`, with the further digits that a large power needs.
real long_logarithm(uvec2 a, out real low) {
    int twos;
    real x = excess_of(a, twos);
    precise real divisor = 2.0 + x, divisor_low = x - (divisor - 2.0), reciprocal = 1.0 / divisor, s = x * reciprocal;
    precise real s_low = (residual(x, s, divisor) - s * divisor_low) * reciprocal;
    precise real whole = real(twos) * LN2_PARTS[0], head = whole + 2.0 * s;
    precise real tail = whole - head + 2.0 * s + real(twos) * LN2_PARTS[1] + 2.0 * s_low * (1.0 + s * s)
        + s * log_series(s);
    precise real high = head + tail, lost = head - high + tail;
    low = lost;
    return high;
}

uvec2 power(uvec2 a, uvec2 b) {
    if (is_zero(b) || a == ONE) return ONE;
    if (is_nan(a) || is_nan(b)) return NOT_A_NUMBER;
    // An exponent beyond these sizes gives what they give: 1, 0 or infinity.
    real y = with_size_within(b, FRACTION_BITS + 12), half_y = 0.5 * y;
    bool is_whole = floor(y) == y, is_odd = is_whole && floor(half_y) != half_y;
    uvec2 size;
    if (is_zero(a) || !is_finite(a)) {
        size = is_zero(a) == has_sign(b) ? INFINITE : ZERO;
    } else if (has_sign(a) && !is_whole) {
        size = NOT_A_NUMBER;
    } else {
        real low, high = long_logarithm(a, low);
        precise real product = y * high, product_low = y * low - residual(product, y, high);
        size = exp_of_sum(product, product_low);
    }
    return has_sign(a) && is_odd ? negated(size) : size;
}

// A size is `quarters` quarter turns and the returned angle, which is within an eighth of a turn either way.
real small_angle(real size, out uint quarters) {
    real count = nearest_whole(size * (2.0 / PI));
    precise real angle = size;
    [[unroll]] for (int part = 0; part < 4; part++) angle -= count * QUARTER_TURN_PARTS[part];
    quarters = uint(count);
    return angle;
}

// The same for any larger size, by Payne and Hanek's method: its digits are multiplied by only those of 2 / pi that
// make a fraction of a turn. That fraction has TURN_WORDS words, the lowest first.
real large_angle(uvec2 a, out uint quarters) {
    int exponent;
    uvec2 digits = shifted_right(digits_of(a, REAL, exponent), 64u - bits_in(REAL));
    uint first_bit = uint(30 + exponent + 64 - int(bits_in(REAL))), shift = first_bit % 32u;
    uint turn[TURN_WORDS], below = 0u;
    uvec2 carry = ZERO;
    [[unroll]] for (int word = 0; word < TURN_WORDS; word++) {
        uint at = first_bit / 32u + uint(TURN_WORDS - 1 - word);
        uint factor = shifted_left(uvec2(TWO_OVER_PI[at + 1u], TWO_OVER_PI[at]), shift).y;
        uvec2 by_low, by_high;
        umulExtended(digits.x, factor, by_low.y, by_low.x);
        umulExtended(digits.y, below, by_high.y, by_high.x);
        uvec2 sum = added(by_low, added(by_high, carry));
        turn[word] = sum.x;
        carry = uvec2(sum.y, is_less(sum, by_low));
        below = factor;
    }
    quarters = turn[TURN_WORDS - 1] + (1u << 29) >> 30;
    turn[TURN_WORDS - 1] -= quarters << 30;
    uint flip = uint(int(turn[TURN_WORDS - 1]) >> 31);
    real fraction = 0.0;
    [[unroll]] for (int word = 0; word < TURN_WORDS; word++) {
        fraction = (fraction + real(turn[word] ^ flip)) * two_to(-32);
    }
    return fraction * (flip != 0u ? -2.0 * PI : 2.0 * PI);
}

// SIN, COS or TAN.
uvec2 of_angle(uvec2 a, uint operation) {
    if (!is_finite(a)) return NOT_A_NUMBER;
    if (exponent_of(a) < NEGLIGIBLE) return operation == COS ? ONE : a;
    uint quarters;
    real x = exponent_of(a) < LARGE_ANGLE ? small_angle(real_of(magnitude(a)), quarters) : large_angle(a, quarters);
    real square = x * x, odd = 0.0, even = 0.0;
    [[unroll]] for (int n = 1; n < ANGLE_TERMS; n++) {
        odd = (odd + INVERSE_FACTORIALS[2 * (ANGLE_TERMS - n) + 1]) * -square;
        even = (even + INVERSE_FACTORIALS[2 * (ANGLE_TERMS - n)]) * -square;
    }
    real sine = x + x * odd, cosine = 1.0 + even;
    quarters += uint(operation == COS);
    bool is_turned = (quarters & 1u) != 0u;
    real result = is_turned ? cosine : sine;
    if (operation == TAN) result = quotient(result, is_turned ? -sine : cosine);
    else result = (quarters & 2u) != 0u ? -result : result;
    return operation != COS && has_sign(a) ? negated(bits_of(result)) : bits_of(result);
}

// Of a slope from 0 to 1.
real arctangent(real slope) {
    bool is_steep = slope > ROOT_2 - 1.0;  // and so measured from the diagonal
    real x = is_steep ? quotient(slope - 1.0, slope + 1.0) : slope, square = x * x, series = 0.0;
    [[unroll]] for (int n = 1; n < ARCTAN_TERMS; n++) series = (series + INVERSE_ODDS[ARCTAN_TERMS - n]) * -square;
    return x + x * series + (is_steep ? PI / 4.0 : 0.0);
}

uvec2 direction_of(uvec2 y, uvec2 x) {
    if (is_nan(x) || is_nan(y)) return NOT_A_NUMBER;
    bool is_upright = is_less(magnitude(x), magnitude(y));
    uvec2 small = magnitude(is_upright ? x : y), large = magnitude(is_upright ? y : x);
    uvec2 slope = small == ZERO ? ZERO : small == large ? ONE : divide(small, large);
    uvec2 angle = exponent_of(slope) < NEGLIGIBLE ? slope : bits_of(arctangent(real_of(slope)));
    if (is_upright || has_sign(x)) {
        real part = with_size_within(angle, FRACTION_BITS + 4);
        angle = bits_of(!is_upright ? PI - part : has_sign(x) ? PI / 2.0 + part : PI / 2.0 - part);
    }
    return with_sign_of(angle, y);
}

uvec2 float_result(uint operation, uvec2 a, uvec2 b) {
    switch (operation) {
    case POWER: return power(a, b);
    case EXP: return exponential(a);
    case LOG:
    case LOG2: return logarithm(a, operation == LOG2);
    case TANH: return hyperbolic_tangent(a);
    case ARCTAN2: return direction_of(a, b);
    default: return of_angle(a, operation);
    }
}
