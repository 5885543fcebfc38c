// % on negative numbers, which takes the sign of the divisor, and divisions that would trap in C.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { ivec2 x[]; };
layout(binding = 1) writeonly buffer Y { ivec3 y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int a = x[i].x, b = x[i].y;
    int remainder = a % b, quotient = a / b;
    y[i] = ivec3(b == 0 ? 0 : remainder, a % 7, b == 0 || b == -1 ? 0 : quotient);
}
