// Signed and unsigned arithmetic, which wraps, and the integer functions.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { ivec2 x[]; };
layout(binding = 1) writeonly buffer Y { int y[][20]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int a = x[i].x, b = x[i].y, by = b & 31;
    uint u = uint(a), v = uint(b);
    int divisor = b == 0 || b == -1 ? 7 : b;
    y[i] = int[](a + b, a - b, a * b, -a, a / divisor, int(u / max(v, 1u)), int(u % max(v, 1u)), a << by, a >> by,
                 int(u >> by), ~a & b | (a ^ 5), abs(a), sign(a), min(a, b), int(max(u, v)), clamp(a, -9, 9),
                 int(a + 1 > a), int(u < v), a / 4, int(0x80000000));
}
