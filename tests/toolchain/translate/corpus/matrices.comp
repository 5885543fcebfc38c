// Products, transposes and inverses, of square matrices and others.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { mat4 x[]; };
layout(binding = 1) writeonly buffer Y { mat4 y[][8]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    mat4 m = x[i];
    mat2x3 tall = mat2x3(m);
    mat4x2 flat_one = mat4x2(m);
    y[i][0] = m * transpose(m) * 0.5 + matrixCompMult(m, m);
    y[i][1] = mat4(tall * flat_one);
    y[i][2] = inverse(m);
    y[i][3] = mat4(inverse(mat3(m)));
    y[i][4] = mat4(inverse(mat2(m)));
    y[i][5] = mat4(outerProduct(m[0].xyz, m[1].xy));
    y[i][6] = mat4(m * m[3], m[3] * m, m[i % 4], vec4(determinant(m), determinant(mat3(m)), determinant(mat2(m)), 0));
    m[i % 4][i % 3] = 9.0;
    y[i][7] = m;
}
