// What the forms of the matrix product share: their arguments, and which part of the work a group or invocation has.
//
// A launch multiplies `matrices` pairs, of rows × depth by depth × columns. The depth is cut into slices, each of which
// gives sums of its own, for the host to add up. They lie in the order slice, matrix, row, column.

layout(push_constant) uniform Arguments {
    uint rows, depth, columns, matrices, slice_depth, slices;
    uint a_repeats, a_count, b_repeats, b_count;  // a factor has `count` matrices, each for `repeats` products in a row
};

uint ceil_div(uint count, uint size) { return (count + size - 1u) / size; }

struct Tile {
    uint row, column;        // its first
    uint start, end;         // of its slice of the depth
    uint a_matrix, b_matrix;
    uint sums_matrix;        // counted through all slices
};

// Neighbours in number go down a band of rows first, so that those that run together read the same parts of a and b.
Tile tile_at(uint number, uint tile_rows, uint tile_columns, uint band_height) {
    uint down = ceil_div(rows, tile_rows), across = ceil_div(columns, tile_columns);
    uint sums_matrix = number / (down * across), in_matrix = number % (down * across);
    uint top = in_matrix / (band_height * across) * band_height, in_band = in_matrix % (band_height * across);
    uint height = min(band_height, down - top);
    uint matrix = sums_matrix % matrices, start = sums_matrix / matrices * slice_depth;
    return Tile(
        (top + in_band % height) * tile_rows, in_band / height * tile_columns,
        start, min(start + slice_depth, depth),
        matrix / a_repeats % a_count, matrix / b_repeats % b_count,
        sums_matrix);
}
