// The operations that only choose, compare or change a sign. They work on the bits of any type.

struct Order { bool is_below, is_above, is_equal; };  // none is true if there is a NaN

// Integers bring their own signedness, since no type holds both int64 and uint64.
Order order_of(uvec2 a, uvec2 b, uint type, bool is_a_signed, bool is_b_signed) {
    if (is_float(type)) {
        bool are_numbers = !is_nan(a, type) && !is_nan(b, type), is_equal = a == b || is_zero(a | b);
        bool is_below = is_less(to_ordered(a, type), to_ordered(b, type)), differ = are_numbers && !is_equal;
        return Order(differ && is_below, differ && !is_below, are_numbers && is_equal);
    }
    bool is_a_negative = is_a_signed && has_sign(a), is_b_negative = is_b_signed && has_sign(b);
    if (is_a_negative != is_b_negative) return Order(is_a_negative, is_b_negative, false);
    return Order(is_less(a, b), is_less(b, a), a == b);
}

// The greater or the lesser of two values of one type, or a NaN if there is one.
uvec2 extreme(uvec2 a, uvec2 b, uint type, bool wants_greater) {
    Order order = order_of(a, b, type, is_signed(type), is_signed(type));
    bool takes_b = wants_greater ? order.is_below : order.is_above;
    return takes_b || is_float(type) && is_nan(b, type) ? b : a;
}

uvec2 sign_of(uvec2 a, uint type) {
    if (is_float(type)) return is_zero(a) ? ZERO : is_nan(a, type) ? a : with_sign_of(one_of(type), a);
    return is_signed(type) && has_sign(a) ? ~ZERO : uvec2(a != ZERO, 0u);
}

bool tested(uint operation, uvec2 a, uvec2 b, uint type, bool is_a_signed, bool is_b_signed) {
    Order order = order_of(a, b, type, is_a_signed, is_b_signed);
    switch (operation) {
    case EQUAL: return order.is_equal;
    case NOT_EQUAL: return !order.is_equal;
    case LESS: return order.is_below;
    case LESS_EQUAL: return order.is_below || order.is_equal;
    case GREATER: return order.is_above;
    case GREATER_EQUAL: return order.is_above || order.is_equal;
    case ISNAN: return is_float(type) && is_nan(a, type);
    case ISINF: return is_float(type) && magnitude(a) == infinity_of(type);
    default: return !is_float(type) || is_finite(a, type);
    }
}

uvec2 exact_result(uint operation, uvec2 a, uvec2 b, uvec2 c, uint type) {
    switch (operation) {
    case WHERE: return a.x != 0u ? b : c;
    case MINIMUM:
    case MAXIMUM: return extreme(a, b, type, operation == MAXIMUM);
    case CLIP: return extreme(extreme(a, b, type, true), c, type, false);
    case NEGATIVE: return is_float(type) ? negated(a) : negated_integer(a);
    case ABSOLUTE: return is_float(type) ? magnitude(a) : is_signed(type) && has_sign(a) ? negated_integer(a) : a;
    case SIGNUM: return sign_of(a, type);
    default: return a;
    }
}
