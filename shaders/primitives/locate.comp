#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Turns coordinates of float32 or float64 into the rows of points.glsl with remainders, scaled by a power of two and
// taken from a centre. A double is read as two words and cut into three floats, so the device needs no float64.
// Launch an invocation a coordinate.

layout(local_size_x = 256) in;

#include "../common/floats.glsl"

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Points { float points[]; };
layout(push_constant) uniform Arguments {
    vec3 centre;  // after scaling
    int exponent;
    uint count, axes, is_double;
};

// The rounded sum, and exactly what the rounding lost.
vec2 two_sum(float a, float b) {
    precise float sum = a + b, from_b = sum - a, lost = (a - (sum - from_b)) + (b - from_b);
    return vec2(sum, lost);
}

float power_of_two(int n) { return n < -126 ? 0.0 : uintBitsToFloat(uint(min(n, 127) + 127) << 23); }

// Three floats whose sum is the number once it is scaled, or NaN. Going by the bits keeps denormals, and allows any
// exponent. `digits` count in 2^-23, 2^-47 and 2^-52 of 2^power.
vec3 scaled_parts(vec3 digits, int power, bool is_negative, bool is_number) {
    power += exponent;
    vec3 parts = digits * vec3(power_of_two(power - 23), power_of_two(power - 47), power_of_two(power - 52));
    return is_number ? (is_negative ? -parts : parts) : vec3(uintBitsToFloat(0x7fc00000u));
}

vec3 parts_of_float(uint bits) {
    int field = int(bits >> 23 & 0xffu);
    vec3 digits = vec3(bits & 0x7fffffu | uint(field > 0) << 23, 0.0, 0.0);
    return scaled_parts(digits, max(field, 1) - 127, int(bits) < 0, field < 0xff);
}

vec3 parts_of_double(uint high, uint low) {
    int field = int(high >> 20 & 0x7ffu);
    vec3 digits = vec3((high & 0xfffffu | uint(field > 0) << 20) << 3 | low >> 29, low >> 5 & 0xffffffu, low & 31u);
    return scaled_parts(digits, max(field, 1) - 1023, int(high) < 0, field < 0x7ff);
}

void main() {
    uint i = gl_GlobalInvocationID.x, axis = i % axes;
    if (i >= count * axes) return;
    vec3 parts = is_double != 0u ? parts_of_double(source[2u * i + 1u], source[2u * i]) : parts_of_float(source[i]);
    vec2 near = two_sum(parts.x, -centre[axis]), nearer = two_sum(near.x, parts.y);
    precise float rest = near.y + nearer.y + parts.z;
    vec2 whole = two_sum(nearer.x, rest);
    points[2u * i - axis] = abs(whole.x) < 4e18 ? whole.x : uintBitsToFloat(0x7fc00000u);  // or its square overflows
    points[2u * i - axis + axes] = whole.y;
}
