#version 450
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x, state = uint(x[i]);
    for (uint turn = 0u; turn < (i == 3u ? 70000u : 0u); turn++) state = state * 5u + turn;
    y[i] = float(state % 1000u);
}
