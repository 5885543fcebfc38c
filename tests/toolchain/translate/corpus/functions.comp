// Parameters in and out, arrays and structs as values, private globals and constant tables.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { int x[]; };
layout(binding = 1) writeonly buffer Y { int y[][6]; };

struct Range { int low, high; bool empty; };
const int PRIMES[6] = int[](2, 3, 5, 7, 11, 13);
const Range RANGES[2] = Range[](Range(-4, 4, false), Range(1, 0, true));
int calls = 0;
ivec2 corners[2] = ivec2[](ivec2(1, 2), ivec2(3, 4));

int counted(int value) { calls++; return value; }
void swap(inout int a, inout int b) { int kept = a; a = b; b = kept; }
void accumulate(inout int sums[3], const int gain) { for (int k = 1; k < 3; k++) sums[k] += gain * sums[k - 1]; }
Range widened(Range range, int value, out bool changed) {
    changed = range.empty || value < range.low || value > range.high;
    if (range.empty) return Range(value, value, false);
    return Range(min(range.low, value), max(range.high, value), false);
}
int first_factor(int value) {
    for (int k = 0; k < PRIMES.length(); k++)
        if (abs(value) % PRIMES[k] == 0) return PRIMES[k];
    return -1;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    int value = x[i], sums[3] = int[](value, 1, 2);
    bool changed;
    Range range = widened(RANGES[i & 1], value, changed);
    accumulate(sums, 3);
    swap(sums[0], sums[2]);
    int ordered = calls + counted(value) + 10 * calls;
    if (value > 0 && counted(value) > 5) calls += 10;
    y[i] = int[](range.high - range.low, int(changed), sums[0] - sums[2], first_factor(value), ordered,
                 calls + corners[i & 1].y);
}
