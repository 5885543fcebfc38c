// The exact functions of floats, conversions, and what NaN and infinity do.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec2 x[]; };
layout(binding = 1) writeonly buffer Y { float y[][20]; };
layout(push_constant) uniform Constants { float nan; };

const float INFINITE = 1.0 / 0.0;
const float ENDS[2] = float[](-INFINITE, INFINITE);

void main() {
    uint i = gl_GlobalInvocationID.x;
    float a = x[i].x, b = x[i].y, whole;
    int exponent;
    float fraction = modf(a, whole), significand = frexp(b, exponent);
    y[i] = float[](floor(a), ceil(a), trunc(a), roundEven(a), round(a + 0.0625), fract(a), mod(a, b), sign(a), step(a, b),
                   clamp(a, -1.0, 2.0), fraction, whole, significand, exponent, ldexp(a, exponent), int(a),
                   uint(abs(a)), float(isnan(nan)) + 2 * float(isnan(a)) + 4 * float(isinf(ENDS[i & 1])),
                   float(nan != a) + 2 * float(nan == a), ENDS[i & 1]);
}
