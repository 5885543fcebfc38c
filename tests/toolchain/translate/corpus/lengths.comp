// The length of an array that follows a header, asked for in a function.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float header[3]; vec2 pairs[]; } x;
layout(binding = 1) buffer Y { uint y[]; };

uint pair_count() { return x.pairs.length(); }

void main() {
    if (gl_GlobalInvocationID.x == 0) {
        y[0] = pair_count();
        y[1] = y.length();
        y[2] = uint(x.pairs[pair_count() - 1].y + x.header[2]);
    }
}
