// The discrete Fourier transform of 16 complex numbers, in registers.

vec2 times(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

vec2 quarter_turn(vec2 a) { return vec2(a.y, -a.x); }  // times -i

void fft4(inout vec2 a, inout vec2 b, inout vec2 c, inout vec2 d) {
    vec2 even_sum = a + c, even_difference = a - c, odd_sum = b + d, odd_difference = quarter_turn(b - d);
    a = even_sum + odd_sum;
    b = even_difference + odd_difference;
    c = even_sum - odd_sum;
    d = even_difference - odd_difference;
}

// As a square of 4 by 4: down the columns, a turn of row * column sixteenths, along the rows, and transposed.
void fft16(inout vec2 v[16]) {
    const float COS = 0.92387953251, SIN = 0.38268343237, ROOT = 0.70710678119;
    [[unroll]] for (int i = 0; i < 4; i++) fft4(v[i], v[4 + i], v[8 + i], v[12 + i]);
    v[5] = times(v[5], vec2(COS, -SIN));
    v[6] = ROOT * (v[6] + quarter_turn(v[6]));
    v[7] = times(v[7], vec2(SIN, -COS));
    v[9] = ROOT * (v[9] + quarter_turn(v[9]));
    v[10] = quarter_turn(v[10]);
    v[11] = ROOT * (quarter_turn(v[11]) - v[11]);
    v[13] = times(v[13], vec2(SIN, -COS));
    v[14] = ROOT * (quarter_turn(v[14]) - v[14]);
    v[15] = times(v[15], vec2(-COS, SIN));
    [[unroll]] for (int i = 0; i < 16; i += 4) fft4(v[i], v[i + 1], v[i + 2], v[i + 3]);
    vec2 square[16] = v;
    [[unroll]] for (int i = 0; i < 16; i++) v[i] = square[i % 4 * 4 + i / 4];
}
