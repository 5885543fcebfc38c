// Barriers that a whole group may pass by, each followed by code in which its invocations part.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };

layout(constant_id = 0) const int WAY = 0;

shared uint tile[64];
uint sum = 0u;

void add_earlier(uint turn) {
    barrier();
    tile[gl_LocalInvocationIndex] = gl_LocalInvocationIndex + turn;
    barrier();
    for (uint i = 0u; i < gl_LocalInvocationIndex; i++) sum += tile[i];
}

void add_if_set(uint turn) {
    if (x[turn] == 0u) return;
    add_earlier(turn);
}

void main() {
    for (uint turn = 0u; turn < x.length(); turn++) {
        if (WAY == 0) {
            if (x[turn] != 0u) add_earlier(turn);
        } else if (WAY == 1) {
            if (x[turn] == 0u) continue;
            add_earlier(turn);
        } else if (WAY == 2) {
            add_if_set(turn);
        } else if (WAY == 3) {
            switch (x[turn]) {
                case 1u: add_earlier(turn); break;
                case 2u: sum = 0u;
            }
        } else if (x[turn] != 0u) {
            add_earlier(turn);
        } else {
            barrier();
        }
    }
    y[gl_LocalInvocationIndex] = sum;
}
