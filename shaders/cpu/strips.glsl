// What the filters for CPU drivers share. They compute what those of image/pixels.glsl do.

#include "../common/border.glsl"

const int DIRECT = 0, SEPARABLE = 1, BOX = 2;  // a box is of integers, and at most 256 pixels each way

layout(constant_id = 0) const int METHOD = 0;
layout(constant_id = 1) const int CHANNELS = 3;
layout(constant_id = 2) const int BITS = 8;  // 8 and 16 are unsigned integers, 32 is float

// An element is "raw" as its integer value, or the bits of its float.
float to_float(uint raw) { return BITS == 32 ? uintBitsToFloat(raw) : float(int(raw)); }

// A CPU converts signed integers more quickly, but a box of uint16 may need all 32 bits.
float sum_as_float(uint sum) { return BITS == 8 ? float(int(sum)) : float(sum); }

uint to_raw(float value) {
    if (BITS == 32) return floatBitsToUint(value);
    float largest = BITS == 8 ? 255.0 : 65535.0;
    value = value > 0.0 ? value : 0.0;
    // Adding 2^23 leaves the nearest integer in the low bits.
    return floatBitsToUint((value < largest ? value : largest) + 8388608.0) & 0xFFFFu;
}

// The element of a row that stands for element x, in or outside it; -1 for the constant.
int border_element(int x, int width, int mode) {
    int pixel = (x >= 0 ? x : x - (CHANNELS - 1)) / CHANNELS, inside = border(pixel, width, mode);
    return inside < 0 ? -1 : x + (inside - pixel) * CHANNELS;
}
