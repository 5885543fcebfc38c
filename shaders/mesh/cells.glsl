// The cells of one word. The includer declares `signs`, `table` and SHAPE.
//
// `signs` has a bit for each point that is inside and then, for floats, as many words again for the points that are
// NaN. `table` has four words for each pattern of inside corners: three with two triangles each, and their count.

uint steps_to(uint corner) { return ((corner >> 2) * rows + (corner >> 1 & 1u)) * columns + (corner & 1u); }

// The 32 bits from any point on. Those outside the slab are arbitrary.
uint bits_at(int point, bool of_nan) {
    int words = int((points + 31u) / 32u), plane = of_nan ? words : 0;
    uint low = signs[plane + clamp(point >> 5, 0, words - 1)];
    uint high = signs[plane + clamp((point >> 5) + 1, 0, words - 1)];
    return low >> (point & 31) | (high << 1) << (31 - (point & 31));
}

uint bits_below(int count) { return count >= 32 ? 0xffffffffu : (1u << max(count, 0)) - 1u; }

// Of 32 points, those among the last `width` of a `period`.
uint last_of(uint point, uint period, uint width) {
    uint mask = 0u;
    for (int start = int(period - width) - int(point % period); start < 32; start += int(period)) {
        mask |= bits_below(start + int(width)) & ~bits_below(start);
    }
    return mask;
}

// Of 32 points, those that have a next one along each axis. Points before the slab count as its last.
uvec3 continuing(int point) {
    uint at = uint(point + int(points)), plane = rows * columns;
    return ~uvec3(last_of(at, points, plane), last_of(at, plane, columns), last_of(at, columns, 1u));
}

// Of 32 cells, those with no NaN at a corner.
uint clear_of_nan(int point) {
    uint missing = 0u;
    [[unroll]] for (uint corner = 0u; corner < 8u; corner++) missing |= bits_at(point + int(steps_to(corner)), true);
    return ~missing;
}

// Gives the cells whose corners differ.
uint load_corners(uint point, out uint corners[8]) {
    uint differing = 0u;
    [[unroll]] for (uint corner = 0u; corner < 8u; corner++) {
        corners[corner] = bits_at(int(point + steps_to(corner)), false);
        differing |= corners[corner] ^ corners[0];
    }
    return differing;
}

uint pattern_of(uint corners[8], uint bit) {
    uint pattern = 0u;
    [[unroll]] for (uint corner = 0u; corner < 8u; corner++) pattern |= (corners[corner] >> bit & 1u) << corner;
    return pattern;
}

// The number of triangles in each of some cells, as three words that hold its ones, twos and fours.
uvec3 count_triangles(uint corners[8], uint cells) {
    uvec3 counts = uvec3(0u);
    for (; cells != 0u; cells &= cells - 1u) {
        uint bit = uint(findLSB(cells));
        counts |= (uvec3(table[4u * pattern_of(corners, bit) + 3u]) >> uvec3(0, 1, 2) & 1u) << bit;
    }
    return counts;
}

uint total_of(uvec3 counts) { return uint(bitCount(counts.x) + 2 * bitCount(counts.y) + 4 * bitCount(counts.z)); }
