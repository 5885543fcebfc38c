// Every kind of loop, with breaks, continues, returns and values that swap.
#version 450
#extension GL_EXT_control_flow_attributes : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { int y[][6]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    int n = x[i], steps = 0, a = 0, b = 1, total = 0, last = -1;
    for (int v = n + 1; v != 1; v = (v & 1) == 0 ? v / 2 : 3 * v + 1) steps++;
    y[i][0] = steps;
    [[dont_unroll]] for (int k = 0; k < n; k++) { int kept = a; a = b; b = kept + (k & 1); }
    y[i][1] = a * 100 + b;
    int k = 0;
    do {
        last = k++;
        if (k % 3 == 0) continue;
        total += k;
    } while (k < n && total < 50);
    y[i][2] = total;
    y[i][3] = last;
    total = 0;
    [[unroll]] for (int row = 0; row < 4; row++) {
        int column = 0;
        while (true) {
            if (++column > n) break;
            if (column == row) continue;
            total += row * column;
            if (total > 300) { y[i][4] = -total; return; }
        }
    }
    y[i][4] = total;
    y[i][5] = 1;
}
