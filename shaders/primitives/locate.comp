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

void main() {
    uint i = gl_GlobalInvocationID.x, axis = i % axes;
    if (i >= count * axes) return;
    vec3 parts;
    if (is_double != 0u) {
        uint low = source[2u * i], high = source[2u * i + 1u];
        int power = int(high >> 20 & 0x7ffu) - 1023 + exponent;
        vec3 digits = vec3((high & 0xfffffu | 0x100000u) << 3 | low >> 29, low >> 5 & 0xffffffu, low & 31u);
        parts = digits * vec3(power_of_two(power - 23), power_of_two(power - 47), power_of_two(power - 52));
        parts = power > 126 || (high >> 20 & 0x7ffu) == 0x7ffu ? vec3(uintBitsToFloat(0x7fc00000u))
            : int(high) < 0 ? -parts : parts;
    } else {
        parts = vec3(uintBitsToFloat(source[i]) * power_of_two(exponent), 0.0, 0.0);
    }
    vec2 near = two_sum(parts.x, -centre[axis]), nearer = two_sum(near.x, parts.y);
    precise float rest = near.y + nearer.y + parts.z;
    vec2 whole = two_sum(nearer.x, rest);
    points[2u * i - axis] = abs(whole.x) < 4e18 ? whole.x : uintBitsToFloat(0x7fc00000u);  // or its square overflows
    points[2u * i - axis + axes] = whole.y;
}
