// Cases that fall through, a default in the middle, and ways out of a loop from within a switch.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { ivec2 y[]; };

int search(int n) {
    int total = 0;
    for (int k = 0; k < 9; k += n > 3 && k > 2 ? 2 : 1) {
        switch ((n + k) & 3) {
        case 0: continue;
        case 1: if (k > 5) return -total;
        case 2: for (int j = 0; j < k; j++) { if (j == 2) break; total++; } break;
        }
        total += 10;
    }
    return total;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    int n = x[i], r = 0;
    switch (n) {
    case -2: r += 1;
    case 7: case 1: r += 2; if (i > 31) break;
    default: r += 4;
    case 3: r += 8; break;
    case 4: break;
    case 5: r = 99;
    }
    y[i] = ivec2(r, search(n));
}
