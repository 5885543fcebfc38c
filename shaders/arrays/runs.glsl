// A run is 4, 8, 16 or 32 bytes of consecutive elements, as they lie in memory. Unrolling makes each lane a constant.

struct Run { uvec4 low, high; };

const Run EMPTY_RUN = Run(uvec4(0u), uvec4(0u));

uint word_in(Run run, uint word) { return word < 4u ? run.low[word & 3u] : run.high[word & 3u]; }

uvec2 value_in(Run run, uint lane, uint type) {
    uint bit = lane * bits_in(type), word = bit / 32u;
    return from_stored(uvec2(word_in(run, word) >> bit % 32u, word_in(run, word + 1u)), type);
}

void add_bits(inout Run run, uint word, uint bits) {
    if (word < 4u) run.low[word & 3u] |= bits;
    else run.high[word & 3u] |= bits;
}

// The lane must be empty.
void put(inout Run run, uint lane, uvec2 value, uint type) {
    uint bit = lane * bits_in(type), word = bit / 32u;
    uvec2 stored = to_stored(value, type);
    add_bits(run, word, stored.x << bit % 32u);
    if (bytes_in(type) == 8u) add_bits(run, word + 1u, stored.y);
}
