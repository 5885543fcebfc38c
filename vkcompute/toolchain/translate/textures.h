// Textures in plain memory, read, written and sampled as Vulkan's specification has it.
//
// A texture is packed: its mip levels follow one another, each from a multiple of 16 bytes, and a level holds its
// slices or layers row by row. One that IS_PITCHED has its rows aligned too, for the texture hardware to read in place.
// A `Texel` holds the bits of four floats or integers, as the shader sees them.

enum { AS_FLOAT, AS_UNORM, AS_SNORM, AS_SRGB, AS_INT, AS_UINT };
#define ENCODING_OF(format) ((format) & 7u)
#define CHANNELS_OF(format) ((format) >> 3 & 7u)
#define BITS_OF(format) ((format) >> 6 & 127u)  // of the first channel; 10 or 11 if all share one word
#define BYTES_OF(format) ((format) >> 13)

enum { REPEAT, MIRROR, CLAMP, BORDER };
#define IS_LINEAR(sampler) ((sampler) & 1u)
#define BLENDS_LEVELS(sampler) ((sampler) >> 1 & 1u)
#define ADDRESS_OF(sampler, axis) ((sampler) >> (2 + 2 * (axis)) & 3u)
#define BORDER_OF(sampler) ((sampler) >> 8 & 3u)  // transparent, black or white
#define COMPARISON_OF(sampler) ((sampler) >> 10)  // a bit each for passing when less, equal and greater

typedef struct { uint at[4]; } Texel;
typedef struct { float x, y, z; } Point;
typedef struct { int x, y, z; } Index;

INLINE Texel texel_of(uint r, uint g, uint b, uint a) { Texel texel = {{r, g, b, a}}; return texel; }
INLINE Point point_of(float x, float y, float z) { Point point = {x, y, z}; return point; }
INLINE Index index_of(int x, int y, int z) { Index index = {x, y, z}; return index; }
INLINE float clamped(float value, float low, float high) { return fmin(fmax(value, low), high); }

// Formats

INLINE int width_of_channel(uint format, int channel) {
    if (BITS_OF(format) == 10u) return channel == 3 ? 2 : 10;
    if (BITS_OF(format) == 11u) return channel == 2 ? 10 : 11;
    return BITS_OF(format) == 64u ? 32 : (int)BITS_OF(format);
}

// A 64-bit integer takes the place of two channels.
INLINE int words_of(uint format) { return BITS_OF(format) == 64u ? 2 : (int)CHANNELS_OF(format); }
INLINE uint one_of(uint format) { return ENCODING_OF(format) >= AS_INT ? 1u : 0x3f800000u; }

// bits / 2^width, exactly. A GPU puts bits into a mantissa much faster than it converts an integer.
INLINE float fraction_of(uint bits, int width) {
    const uint exponent = (uint)(150 - width) << 23;
    return FLOAT_OF_BITS(exponent | bits) - FLOAT_OF_BITS(exponent);
}

// From n / (most + 1) to n / most, correctly rounded, which a GPU's own division is not.
INLINE float normalized(float fraction, uint most) { return fma(fraction, 1.0f / (float)most, fraction); }

INLINE uint decode_channel(uint format, int channel, uint word) {
    const int width = width_of_channel(format, channel);
    const uint most = ~0u >> (32 - width), bits = word & most;
    const int extended = (int)(word << (32 - width)) >> (32 - width);
    switch (ENCODING_OF(format)) {
    case AS_UINT: return bits;
    case AS_INT: return (uint)extended;
    case AS_SNORM: return BITS_OF_FLOAT(fmax(normalized(fraction_of(bits ^ (most / 2u + 1u), width - 1) - 1.0f, most / 2u), -1.0f));
    case AS_FLOAT: return width == 32 ? bits : BITS_OF_FLOAT(FROM_HALF((f16)(width == 16 ? bits : bits << (15 - width))));
    }
    const float value = normalized(fraction_of(bits, width), most);
    if (ENCODING_OF(format) != AS_SRGB || channel == 3) return BITS_OF_FLOAT(value);
    return BITS_OF_FLOAT(value <= 0.04045f ? value / 12.92f : bits == most ? 1.0f : POWER((value + 0.055f) / 1.055f, 2.4f));
}

// A float of 10 or 11 bits is a half without its sign and its last bits.
INLINE uint small_float(float value, int width) {
    if (value != value) return ~0u >> (32 - width);
    const uint largest = (0x7c00u >> (15 - width)) - 1u, bits = (uint)TO_HALF(fabs(fmax(value, 0.0f))) >> (15 - width);
    return BITS_OF_FLOAT(value) == 0x7f800000u ? bits : min(bits, largest);
}

INLINE uint encode_channel(uint format, int channel, uint word) {
    const int width = width_of_channel(format, channel);
    const uint most = ~0u >> (32 - width);
    const float value = FLOAT_OF_BITS(word);
    if (width == 32) return word;
    switch (ENCODING_OF(format)) {
    case AS_UINT: return min(word, most);
    case AS_INT: return (uint)min(max((int)word, -1 - (int)(most >> 1)), (int)(most >> 1)) & most;
    case AS_SNORM: return (uint)(int)rint(clamped(value == value ? value : 0.0f, -1.0f, 1.0f) * (float)(most >> 1)) & most;
    case AS_FLOAT: return width == 16 ? (uint)TO_HALF(value) : small_float(value, width);
    }
    return (uint)rint(clamped(value, 0.0f, 1.0f) * (float)most);
}

INLINE Texel load_as(uint format, GLOBAL const u8 *at, bool is_coherent) {
    const uint bytes = BYTES_OF(format);
    Texel raw = texel_of(0u, 0u, 0u, 0u);
    if (bytes == 1u) {
        raw.at[0] = is_coherent ? *(volatile GLOBAL const u8 *)at : *at;
    } else if (bytes == 2u) {
        raw.at[0] = is_coherent ? *(volatile GLOBAL const ANY(u16) *)at : *(GLOBAL const ANY(u16) *)at;
    } else if (bytes == 4u || is_coherent) {
        #pragma unroll
        for (uint k = 0u; k < 4u; k++) {
            if (4u * k < bytes) raw.at[k] = is_coherent ? ((volatile GLOBAL const ANY(uint) *)at)[k] : *(GLOBAL const ANY(uint) *)at;
        }
    } else if (bytes == 8u) {
        const uvec2 words = *(GLOBAL const ANY(uvec2) *)at;
        raw = texel_of(words.x, words.y, 0u, 0u);
    } else {
        const uvec4 words = *(GLOBAL const ANY(uvec4) *)at;
        raw = texel_of(words.x, words.y, words.z, words.w);
    }
    Texel texel = texel_of(0u, 0u, 0u, one_of(format));
    #pragma unroll
    for (int channel = 0; channel < 4; channel++) {
        const int first_bit = channel * width_of_channel(format, 0);
        if (channel < words_of(format)) texel.at[channel] = decode_channel(format, channel, raw.at[first_bit / 32] >> first_bit % 32);
    }
    return texel;
}

INLINE void store_as(uint format, GLOBAL u8 *at, bool is_coherent, Texel texel) {
    const uint bytes = BYTES_OF(format);
    Texel raw = texel_of(0u, 0u, 0u, 0u);
    #pragma unroll
    for (int channel = 0; channel < 4; channel++) {
        const int first_bit = channel * width_of_channel(format, 0);
        if (channel < words_of(format)) raw.at[first_bit / 32] |= encode_channel(format, channel, texel.at[channel]) << first_bit % 32;
    }
    if (is_coherent) {
        if (bytes == 1u) *(volatile GLOBAL u8 *)at = (u8)raw.at[0];
        if (bytes == 2u) *(volatile GLOBAL ANY(u16) *)at = (u16)raw.at[0];
        #pragma unroll
        for (uint k = 0u; k < 4u; k++) {
            if (4u * k + 4u <= bytes) ((volatile GLOBAL ANY(uint) *)at)[k] = raw.at[k];
        }
    } else if (bytes == 1u) {
        *at = (u8)raw.at[0];
    } else if (bytes == 2u) {
        *(GLOBAL ANY(u16) *)at = (u16)raw.at[0];
    } else if (bytes == 4u) {
        *(GLOBAL ANY(uint) *)at = raw.at[0];
    } else if (bytes == 8u) {
        uvec2 words;
        words.x = raw.at[0], words.y = raw.at[1];
        *(GLOBAL ANY(uvec2) *)at = words;
    } else {
        uvec4 words;
        words.x = raw.at[0], words.y = raw.at[1], words.z = raw.at[2], words.w = raw.at[3];
        *(GLOBAL ANY(uvec4) *)at = words;
    }
}

// Where the formats are known, EACH_FORMAT lists them, and the code above shrinks to what those need.
#ifdef EACH_FORMAT
INLINE Texel load_texel(uint format, GLOBAL const u8 *at, bool is_coherent) {
    #define LOAD(known) if (format == known) return load_as(known, at, is_coherent);
    EACH_FORMAT(LOAD)
    return texel_of(0u, 0u, 0u, 0u);
}

INLINE void store_texel(uint format, GLOBAL u8 *at, bool is_coherent, Texel texel) {
    #define STORE(known) if (format == known) store_as(known, at, is_coherent, texel);
    EACH_FORMAT(STORE)
}
#else
NOT_INLINE Texel load_texel(uint format, GLOBAL const u8 *at, bool is_coherent) { return load_as(format, at, is_coherent); }
NOT_INLINE void store_texel(uint format, GLOBAL u8 *at, bool is_coherent, Texel texel) { store_as(format, at, is_coherent, texel); }
#endif

// Texels by their indices. In a texture with layers or faces, z counts those.

INLINE Texture with_sampler(Texture t, uint sampler) { t.sampler = sampler; return t; }
INLINE Texture made_coherent(Texture t) { t.is_coherent = true; return t; }

// The texels from the start of one row to that of the next.
INLINE uint pitch_of(Texture t) {
    const uint rest = IS_PITCHED(t) ? ROW_ALIGNMENT / BYTES_OF(t.format) - 1u : 0u;
    return ((uint)t.width + rest) & ~rest;
}

INLINE Texture level_of(Texture t, int level, bool is_3d) {
    const u64 rest = IS_PITCHED(t) ? PITCHED_LEVEL_ALIGNMENT - 1u : 15u;
    #pragma unroll 1
    for (int k = 0; HAS_MIPS && k < level && k < t.levels - 1; k++) {
        t.texels += ((u64)pitch_of(t) * t.height * t.depth * BYTES_OF(t.format) + rest) & ~rest;
        t.width = max(t.width >> 1, 1), t.height = max(t.height >> 1, 1);
        if (is_3d) t.depth = max(t.depth >> 1, 1);
    }
    return t;
}

INLINE bool is_inside(Texture t, Index i) {
    return (uint)i.x < (uint)t.width && (uint)i.y < (uint)t.height && (uint)i.z < (uint)t.depth;
}

INLINE GLOBAL u8 *texel_address(Texture t, Index i) {
    return t.texels + ((u64)(uint)(i.z * t.height + i.y) * pitch_of(t) + (uint)i.x) * BYTES_OF(t.format);
}

INLINE Texel texel_at(Texture t, Index i) { return load_texel(t.format, texel_address(t, i), t.is_coherent); }

// Outside the texture, a read gives zeros and a write does nothing.
INLINE Texel read_texel(Texture t, Index i) {
    if (is_inside(t, i)) return texel_at(t, i);
    return texel_of(0u, 0u, 0u, CHANNELS_OF(t.format) == 4u ? 0u : one_of(t.format));
}

INLINE void write_texel(Texture t, Index i, Texel texel) {
    if (is_inside(t, i)) store_texel(t.format, texel_address(t, i), t.is_coherent, texel);
}

INLINE Texel fetch_texel(Texture t, Index i, int level, bool is_3d) {
    if ((uint)level >= (uint)t.levels) i.x = -1;
    return read_texel(level_of(t, level, is_3d), i);
}
