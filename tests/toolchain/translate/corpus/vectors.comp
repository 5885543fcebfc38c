// Swizzles, indexing by a variable, comparisons and geometry.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { vec4 x[][2]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][9]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec4 a = x[i][0], b = x[i][1], c = a;
    c.wx = c.xw;
    c[i % 4] += b.wzyx[i % 3];
    bvec4 less = lessThan(a, b);
    y[i][0] = c;
    y[i][1] = mix(a, b, less);
    y[i][2] = vec4(any(less), all(less), all(not(less.xy)), a == c);
    y[i][3] = vec4(cross(a.xyz, b.xyz), dot(a, b));
    y[i][4] = vec4(length(a), distance(a.xy, b.xy), length(a.x), (a + b)[i % 4]);
    y[i][5] = normalize(a);
    y[i][6] = reflect(a, normalize(b));
    y[i][7] = refract(normalize(a), normalize(b), 1.25);
    y[i][8] = faceforward(a, b, b.yxwz);
}
