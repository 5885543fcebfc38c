// Arithmetic on integers of 8 to 64 bits, with NumPy's answers where Vulkan has none. Storing a result wraps it.

uvec2 integer_product(uvec2 a, uvec2 b) {
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

// Of numbers without a sign. `b` is not zero.
uvec2 unsigned_quotient(uvec2 a, uvec2 b, uint type, out uvec2 remainder) {
    if (bytes_in(type) < 8u || (a.y | b.y) == 0u) {
        remainder = uvec2(a.x % b.x, 0u);
        return uvec2(a.x / b.x, 0u);
    }
    // Long division, in which the quotient's bits enter `a` from below as its own leave above.
    remainder = ZERO;
    [[dont_unroll]] for (uint bit = 0u; bit < 64u; bit++) {
        remainder = shifted_left(remainder, 1u) | uvec2(a.y >> 31, 0u);
        bool fits = !is_less(remainder, b);
        remainder = fits ? added(remainder, negated_integer(b)) : remainder;
        a = shifted_left(a, 1u) | uvec2(fits, 0u);
    }
    return a;
}

// The quotient rounds down, so the remainder has the divisor's sign. Both are 0 if the divisor is.
uvec2 integer_division(uvec2 a, uvec2 b, uint type, bool wants_remainder) {
    if (b == ZERO) return ZERO;
    bool is_a_negative = is_signed(type) && has_sign(a), is_b_negative = is_signed(type) && has_sign(b);
    uvec2 divisor = is_b_negative ? negated_integer(b) : b, remainder;
    uvec2 quotient = unsigned_quotient(is_a_negative ? negated_integer(a) : a, divisor, type, remainder);
    if (is_a_negative != is_b_negative) {
        quotient = remainder == ZERO ? negated_integer(quotient) : ~quotient;
        remainder = remainder == ZERO ? ZERO : added(divisor, negated_integer(remainder));
    }
    return !wants_remainder ? quotient : is_b_negative ? negated_integer(remainder) : remainder;
}

// A negative exponent gives the whole part of the power, and 0 for a base of 0.
uvec2 integer_power(uvec2 base, uvec2 exponent, uint type) {
    uvec2 power = uvec2(1u, 0u);
    if (is_signed(type) && has_sign(exponent)) {
        if (base != power && base != ~ZERO) return ZERO;
        exponent &= uvec2(1u, 0u);
    }
    while (exponent != ZERO) {
        if ((exponent.x & 1u) != 0u) power = integer_product(power, base);
        base = integer_product(base, base);
        exponent = shifted_right(exponent, 1u);
    }
    return power;
}

// A count that is negative, or the width or more, shifts every bit out.
uvec2 integer_shift(uvec2 a, uvec2 count, uint type, bool is_left) {
    uvec2 fill = !is_left && is_signed(type) && has_sign(a) ? ~ZERO : ZERO;
    if (count.y != 0u || count.x >= bits_in(type)) return fill;
    return is_left ? shifted_left(a, count.x) : shifted_right(a ^ fill, count.x) ^ fill;
}

uvec2 integer_result(uint operation, uvec2 a, uvec2 b, uint type) {
    switch (operation) {
    case BITWISE_AND: return a & b;
    case BITWISE_OR: return a | b;
    case BITWISE_XOR: return a ^ b;
    case INVERT: return type == BOOL ? a ^ uvec2(1u, 0u) : ~a;
    case LEFT_SHIFT:
    case RIGHT_SHIFT: return integer_shift(a, b, type, operation == LEFT_SHIFT);
    case ADD: return added(a, b);
    case SUBTRACT: return added(a, negated_integer(b));
    case MULTIPLY: return integer_product(a, b);
    case POWER: return integer_power(a, b, type);
    default: return integer_division(a, b, type, operation == REMAINDER);
    }
}
