// Notes whether a float32 image holds values for which float32 sums cannot be trusted, as a filter loads them.
// softfloat.comp then makes the doubtful results again. Only bits are compared, since a device may flush denormals.

const uint ORDINARY_EXPONENT = 64u;
const uint EXTREME = 1u;     // not zero, and of a larger exponent either way: a product could underflow or overflow
const uint NOT_FINITE = 2u;  // it would spread through a tap of zero

layout(binding = 3) buffer Unusual { uint unusual; };  // those bits; an integer image leaves it alone

// Magnitudes, as a float's bits shifted left by one. Each offset wraps round what is not to count.
const uint EXPONENT_STEP = 1u << 24;
uint least_less_one = 0xFFFFFFFFu, greatest = 0u, greatest_finite_doubled = 0u;

void watch(uint bits) {
    uint magnitude = bits << 1;
    least_less_one = min(least_less_one, magnitude - 1u);
    greatest = max(greatest, magnitude);
    greatest_finite_doubled = max(greatest_finite_doubled, magnitude + EXPONENT_STEP);
}

void watch(uvec4 bits) {
    watch(bits.x);
    watch(bits.y);
    watch(bits.z);
    watch(bits.w);
}

void report_unusual() {
    bool is_extreme = least_less_one < (127u - ORDINARY_EXPONENT) * EXPONENT_STEP
                   || greatest_finite_doubled > (128u + ORDINARY_EXPONENT) * EXPONENT_STEP;
    uint found = (is_extreme ? EXTREME : 0u) | (greatest >= 255u * EXPONENT_STEP ? NOT_FINITE : 0u);
    if (found != 0u) atomicOr(unusual, found);
}
