// Rows of three in a flat array, as NumPy lays out a shape of (N, 3).

#define ROW(type, array, i) type(array[3u * (i)], array[3u * (i) + 1u], array[3u * (i) + 2u])
#define SET_ROW(array, i, value) \
    { array[3u * (i)] = value.x; array[3u * (i) + 1u] = value.y; array[3u * (i) + 2u] = value.z; }
