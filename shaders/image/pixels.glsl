// Reading and writing images, for all the filters.
//
// A row is a run of width * CHANNELS elements, with no padding between rows, and the filters work on quads: four
// neighbouring elements, whatever channels they belong to. Buffers are bound as 32-bit words and unpacked here, so no
// device needs 8-bit or 16-bit storage. Every filter computes
//     target(x, y) = sum over i, j of tap(i, j) * source(x + i + origin.x, y + j + origin.y).

#include "../common/border.glsl"

layout(constant_id = 1) const int CHANNELS = 3;
layout(constant_id = 2) const int SOURCE_BITS = 8;  // 8 and 16 are unsigned integers, 32 is float
layout(constant_id = 3) const int TARGET_BITS = 8;
layout(constant_id = 4) const int QUADS = 4;  // in the run of neighbouring results that an invocation writes

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(binding = 1) buffer TargetWide { uvec4 target_wide[]; };

layout(push_constant) uniform Arguments {
    int source_width, source_height;  // in pixels
    int target_width, target_height;
    int origin_x, origin_y;
    int taps_width, taps_height;
    int mode;   // of border.glsl
    uint fill;  // the constant of that mode, as the bits of a source element
};

const int RUN = 4 * QUADS;

// An element is "raw" until it is converted: its integer value, or the bits of its float.
vec4 to_float(uvec4 raw) { return SOURCE_BITS == 32 ? uintBitsToFloat(raw) : vec4(raw); }

uint load_element(uint at) {
    if (SOURCE_BITS == 8) return (source[at >> 2] >> (8u * (at & 3u))) & 0xFFu;
    if (SOURCE_BITS == 16) return (source[at >> 1] >> (16u * (at & 1u))) & 0xFFFFu;
    return source[at];
}

// The word that starts `shift` bits into `low`, from 0 to 31.
uint straddle(uint low, uint high, uint shift) { return (low >> shift) | (high << 1 << (31u - shift)); }

// The words of quad `q` of those that start at any element. They are unpacked apart, so that many loads can be in
// flight in few registers. Up to a quad past the one asked for is read.
uvec4 fetch_quad(uint at, uint q) {
    const uint PER_WORD = uint(32 / SOURCE_BITS), WORDS = uint(SOURCE_BITS / 8);
    uint first = at / PER_WORD + q * WORDS, shift = at % PER_WORD * uint(SOURCE_BITS);
    uvec4 words = uvec4(0);
    [[unroll]] for (uint i = 0u; i < WORDS; i++) {
        words[i] = SOURCE_BITS == 32 ? source[first + i] : straddle(source[first + i], source[first + i + 1u], shift);
    }
    return words;
}

uvec4 pack_quad(uvec4 raw) {
    if (SOURCE_BITS == 8) return uvec4(raw.x | raw.y << 8 | raw.z << 16 | raw.w << 24, 0, 0, 0);
    if (SOURCE_BITS == 16) return uvec4(raw.xz | raw.yw << 16, 0, 0);
    return raw;
}

uvec4 unpack_quad(uvec4 words) {
    if (SOURCE_BITS == 8) return (words.xxxx >> uvec4(0, 8, 16, 24)) & 0xFFu;
    if (SOURCE_BITS == 16) return (words.xxyy >> uvec4(0, 16, 0, 16)) & 0xFFFFu;
    return words;
}

// Which elements of a row stand for the quad that starts at element x, in or outside it; -1 for the constant.
ivec4 border_columns(int x) {
    ivec4 columns;
    [[unroll]] for (int i = 0; i < 4; i++) {
        int pixel = (x + i >= 0 ? x + i : x + i - (CHANNELS - 1)) / CHANNELS;
        int inside = border(pixel, source_width, mode);
        columns[i] = inside < 0 ? -1 : x + i + (inside - pixel) * CHANNELS;
    }
    return columns;
}

uvec4 gather_quad(ivec4 columns, int y) {
    int row = border(y, source_height, mode);
    uvec4 raw;
    [[unroll]] for (int i = 0; i < 4; i++) {
        uint element = load_element(uint(max(row, 0) * source_width * CHANNELS + max(columns[i], 0)));
        raw[i] = min(row, columns[i]) < 0 ? fill : element;
    }
    return raw;
}

// Whether fetch_quad can read all of a rectangle.
bool is_inside(int x, int y, int elements, int rows) {
    return x >= 0 && y >= 0 && x + elements + 4 <= source_width * CHANNELS && y + rows <= source_height;
}

const int RUN_WORDS = RUN * TARGET_BITS / 32;

// Write the bytes of a run's words from any byte on. A word shared with another run is changed by atomics.
void store_unaligned(uint words[RUN_WORDS], uint at, int count) {
    const int BYTES = TARGET_BITS / 8;
    const uint PER_WORD = uint(4 / BYTES);
    int skip = int(at % PER_WORD) * BYTES;
    [[unroll]] for (int i = 0; i <= RUN_WORDS; i++) {
        uint before = words[max(i - 1, 0)], own = words[min(i, RUN_WORDS - 1)];
        uint word = skip == 0 ? own : straddle(before, own, uint(32 - 8 * skip));
        int first = i == 0 ? skip : 0, end = min(skip + count * BYTES - 4 * i, 4);
        uint index = at / PER_WORD + uint(i);
        if (end - first == 4) {
            target[index] = word;
        } else if (TARGET_BITS < 32 && end > first) {
            uint mask = (0xFFFFFFFFu >> uint(32 - 8 * (end - first))) << uint(8 * first);
            atomicAnd(target[index], ~mask);
            atomicOr(target[index], word & mask);
        }
    }
}

// Write the part of a run, from element x of row y, that is inside the target. Integers are rounded, and
// saturated unless they are known to be in range.
void store_run(float values[RUN], int x, int y, const bool in_range) {
    int count = min(RUN, target_width * CHANNELS - x);
    if (count <= 0 || y >= target_height) return;

    const int PER_WORD = 32 / TARGET_BITS;
    const uint LARGEST = 0xFFFFFFFFu >> (32 - TARGET_BITS);
    uint words[RUN_WORDS];
    [[unroll]] for (int i = 0; i < RUN_WORDS; i++) {
        words[i] = 0u;
        [[unroll]] for (int part = 0; part < PER_WORD; part++) {
            float value = values[i * PER_WORD + part];
            // Adding 2^23 leaves the nearest integer in the low bits, and is quicker than a conversion.
            if (TARGET_BITS < 32) value = (in_range ? value : clamp(value, 0.0, float(LARGEST))) + 8388608.0;
            words[i] += (floatBitsToUint(value) - (TARGET_BITS < 32 ? 0x4B000000u : 0u)) << (part * TARGET_BITS);
        }
    }

    uint at = uint(y * target_width * CHANNELS + x);
    if (RUN_WORDS % 4 == 0 && count == RUN && at % uint(4 * PER_WORD) == 0u) {
        [[unroll]] for (int i = 0; i < RUN_WORDS / 4; i++) {
            uvec4 wide;
            [[unroll]] for (int part = 0; part < 4; part++) wide[part] = words[4 * i + part];
            target_wide[at / uint(4 * PER_WORD) + uint(i)] = wide;
        }
    } else {
        store_unaligned(words, at, count);
    }
}
