// The approximate functions of floats.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec2 x[]; };
layout(binding = 1) writeonly buffer Y { float y[][25]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    float a = x[i].x, b = x[i].y;  // a is within (-1, 1), and b within (1, 3)
    y[i] = float[](sin(a), cos(a), tan(a), asin(a), acos(a), atan(a), sinh(a), cosh(a), tanh(a), asinh(a), acosh(b),
                   atanh(a), atan(a, -b), pow(b, a), exp(a), log(b), exp2(a), log2(b), sqrt(b), inversesqrt(b),
                   radians(a), degrees(a), mix(a, b, 0.25), smoothstep(-0.5, b, a), fma(a, b, a));
}
