// The samples of a volume, packed in words.

#include "../common/floats.glsl"

// 0 float32, 1 uint32, 2 int32, 3 float16, 4 uint16, 5 int16, 6 uint8
layout(constant_id = 0) const uint FORMAT = 0u;

const uint SAMPLE_BITS = FORMAT < 3u ? 32u : FORMAT < 6u ? 16u : 8u, IN_A_WORD = 32u / SAMPLE_BITS;

layout(binding = 0) readonly buffer Volume { uint volume[]; };

float unpack(uint word, uint part) {
    int at = int(part * SAMPLE_BITS);
    if (FORMAT == 0u) return uintBitsToFloat(word);
    if (FORMAT == 3u) return unpackHalf2x16(word >> at).x;
    if (FORMAT == 2u || FORMAT == 5u) return float(int(word << (32 - int(SAMPLE_BITS) - at)) >> (32u - SAMPLE_BITS));
    return float(word >> at & 0xffffffffu >> (32u - SAMPLE_BITS));
}

bool is_missing(float value) { return (FORMAT == 0u || FORMAT == 3u) && is_nan(floatBitsToUint(value)); }
