// Sampling. `axes` is 1, 2 or 3, or CUBE.

#define CUBE 0

// What a shader asks for.
typedef struct {
    Point at;  // from 0 to 1 along each axis, or a cube's direction
    int layer;
    Index offset;
    bool compares;
    float reference;
} Request;

INLINE Request request_of(Point at, int layer, Index offset, bool compares, float reference) {
    Request request = {at, layer, offset, compares, reference};
    return request;
}

INLINE int layer_of(float layer, int count) { return (int)clamped(rint(layer), 0.0f, (float)(count - 1)); }

// The floor, kept where an int holds it with room for an offset.
INLINE int whole_part(float value) { return (int)clamped(floor(value), -1073741824.0f, 1073741824.0f); }

// The texel that an index stands for, or -1 for the border.
INLINE int wrapped(int index, int size, uint address) {
    if (address == CLAMP) return min(max(index, 0), size - 1);
    if ((uint)index < (uint)size) return index;
    if (address == BORDER) return -1;
    const int period = address == REPEAT ? size : 2 * size, rest = index % period;
    const int inside = rest < 0 ? rest + period : rest;
    return inside < size ? inside : period - 1 - inside;
}

INLINE bool is_in_border(Texture t, int axis, int index) { return ADDRESS_OF(t.sampler, axis) == BORDER && index < 0; }

INLINE Texel border_of(Texture t) {
    const uint one = one_of(t.format), shade = BORDER_OF(t.sampler) == 2u ? one : 0u, channels = CHANNELS_OF(t.format);
    return texel_of(shade, channels > 1u ? shade : 0u, channels > 2u ? shade : 0u, channels < 4u || BORDER_OF(t.sampler) ? one : 0u);
}

INLINE Texel compared(Texture t, Request r, Texel texel) {
    if (!r.compares) return texel;
    const float reference = ENCODING_OF(t.format) == AS_UNORM ? clamped(r.reference, 0.0f, 1.0f) : r.reference;
    const float depth = FLOAT_OF_BITS(texel.at[0]);
    const uint outcome = reference < depth ? 1u : reference == depth ? 2u : 4u;
    return texel_of(COMPARISON_OF(t.sampler) & outcome ? 0x3f800000u : 0u, 0u, 0u, 0u);
}

// Where floats may be infinite, a weight of zero keeps the neighbour out, as the hardware does.
INLINE Texel blended(Texture t, Texel a, Texel b, float weight) {
    Texel result;
    #pragma unroll
    for (int k = 0; k < 4; k++) {
        const float first = FLOAT_OF_BITS(a.at[k]), second = FLOAT_OF_BITS(b.at[k]);
        if (ENCODING_OF(t.format) != AS_FLOAT) result.at[k] = BITS_OF_FLOAT(fma(second - first, weight, first));
        else result.at[k] = weight == 0.0f ? a.at[k] : BITS_OF_FLOAT(fma(second, weight, first * (1.0f - weight)));
        if (k >= (int)CHANNELS_OF(t.format)) result.at[k] = a.at[k];
    }
    return result;
}

// Cubes. On a face, x and y run along it, and z is the distance to it.

INLINE int face_of(Point d) {
    if (fabs(d.z) >= fabs(d.x) && fabs(d.z) >= fabs(d.y)) return d.z < 0.0f ? 5 : 4;
    if (fabs(d.y) >= fabs(d.x)) return d.y < 0.0f ? 3 : 2;
    return d.x < 0.0f ? 1 : 0;
}

INLINE Point onto_face(int face, Point d) {
    const float side = face & 1 ? -1.0f : 1.0f;
    if (face < 2) return point_of(-side * d.z, -d.y, side * d.x);
    if (face < 4) return point_of(d.x, side * d.z, side * d.y);
    return point_of(side * d.x, -d.y, side * d.z);
}

INLINE Point from_face(int face, Point p) {
    const float side = face & 1 ? -1.0f : 1.0f;
    if (face < 2) return point_of(side * p.z, -p.y, -side * p.x);
    if (face < 4) return point_of(p.x, side * p.z, side * p.y);
    return point_of(side * p.x, -p.y, side * p.z);
}

// The same request of the face that its direction meets, which becomes the layer.
INLINE Request on_face(Request r) {
    const int face = face_of(r.at);
    const Point p = onto_face(face, r.at);
    r.at = point_of(0.5f * p.x / p.z + 0.5f, 0.5f * p.y / p.z + 0.5f, 0.0f);
    r.layer = 6 * r.layer + face;
    return r;
}

// A texel that is one past an edge of its face lies on the next face. Lengths here are in half texels.
INLINE Texel cube_texel(Texture t, Request r, int x, int y) {
    const int size = t.width, face = r.layer % 6;
    Index i = index_of(x, y, r.layer);
    if (!is_inside(t, i)) {
        const float edge = (float)size;
        const Point p = point_of(clamped(2 * x + 1 - size, -edge, edge), clamped(2 * y + 1 - size, -edge, edge), edge - 1.0f);
        const Point direction = from_face(face, p);
        const int next = face_of(direction);
        const Point q = onto_face(next, direction);
        i = index_of(min(((int)q.x + size) / 2, size - 1), min(((int)q.y + size) / 2, size - 1), r.layer - face + next);
    }
    return compared(t, r, texel_at(t, i));
}

// The four texels from (x, y) on, row by row.
typedef struct { Texel at[4]; } Square;

// At a corner of the cube only three exist, and their mean stands for the fourth.
INLINE Square cube_square(Texture t, Request r, int x, int y) {
    Square square;
    #pragma unroll
    for (int k = 0; k < 4; k++) square.at[k] = cube_texel(t, r, x + k % 2, y + k / 2);
    if ((x >= 0 && x < t.width - 1) || (y >= 0 && y < t.width - 1) || ENCODING_OF(t.format) >= AS_INT) return square;
    const int missing = (x >= 0) + 2 * (y >= 0);
    #pragma unroll
    for (int channel = 0; channel < 4; channel++) {
        float sum = 0.0f;
        #pragma unroll
        for (int k = 0; k < 4; k++) sum += k == missing ? 0.0f : FLOAT_OF_BITS(square.at[k].at[channel]);
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            if (k == missing) square.at[k].at[channel] = BITS_OF_FLOAT(sum / 3.0f);
        }
    }
    return square;
}

// Any other texture.

INLINE Texel wrapped_texel(Texture t, int axes, Request r, int x, int y, int z) {
    x = wrapped(x, t.width, ADDRESS_OF(t.sampler, 0));
    y = axes > 1 ? wrapped(y, t.height, ADDRESS_OF(t.sampler, 1)) : 0;
    z = axes > 2 ? wrapped(z, t.depth, ADDRESS_OF(t.sampler, 2)) : r.layer;
    const bool is_border = is_in_border(t, 0, x) || (axes > 1 && is_in_border(t, 1, y)) || (axes > 2 && is_in_border(t, 2, z));
    return compared(t, r, is_border ? border_of(t) : texel_at(t, index_of(x, y, z)));
}

INLINE Square square_at(Texture t, int axes, Request r, int x, int y, int z) {
    if (axes == CUBE) return cube_square(t, r, min(max(x, -1), t.width - 1), min(max(y, -1), t.width - 1));
    Square square;
    #pragma unroll
    for (int k = 0; k < 4; k++) square.at[k] = wrapped_texel(t, axes, r, x + k % 2, y + k / 2, z);
    return square;
}

INLINE Texel bilinear(Texture t, Square s, float x, float y) {
    return blended(t, blended(t, s.at[0], s.at[1], x), blended(t, s.at[2], s.at[3], x), y);
}

INLINE Texel sample_level(Texture t, int axes, Request r) {
    const float shift = IS_LINEAR(t.sampler) ? 0.5f : 0.0f;
    const float u = r.at.x * t.width - shift, v = r.at.y * t.height - shift, w = r.at.z * t.depth - shift;
    const int x = whole_part(u) + r.offset.x, y = whole_part(v) + r.offset.y, z = whole_part(w) + r.offset.z;
    if (!IS_LINEAR(t.sampler)) {
        if (axes == CUBE) return cube_texel(t, r, wrapped(x, t.width, CLAMP), wrapped(y, t.width, CLAMP));
        return wrapped_texel(t, axes, r, x, y, z);
    }
    const float along = u - floor(u), down = axes == 1 ? 0.0f : v - floor(v);
    const Texel first = bilinear(t, square_at(t, axes, r, x, y, z), along, down);
    return axes < 3 ? first : blended(t, first, bilinear(t, square_at(t, axes, r, x, y, z + 1), along, down), w - floor(w));
}

INLINE Texel sample_texture(Texture t, int axes, Request r, float lod) {
    if (axes == CUBE) r = on_face(r);
    if (!HAS_MIPS) return sample_level(t, axes, r);
    lod = clamped(lod, 0.0f, (float)(t.levels - 1));
    const float first = BLENDS_LEVELS(t.sampler) ? floor(lod) : ceil(lod + 0.5f) - 1.0f;
    const float weight = BLENDS_LEVELS(t.sampler) ? lod - first : 0.0f;
    Texel result = texel_of(0u, 0u, 0u, 0u);
    #pragma unroll 1
    for (int k = 0; k < (weight > 0.0f ? 2 : 1); k++) {
        const Texel texel = sample_level(level_of(t, (int)first + k, axes == 3), axes, r);
        result = k ? blended(t, result, texel, weight) : texel;
    }
    return result;
}

// One channel of the four texels that linear filtering would blend, in GLSL's order.
INLINE Texel gather_texels(Texture t, int axes, Request r, int channel) {
    if (axes == CUBE) r = on_face(r);
    const int x = whole_part(r.at.x * t.width - 0.5f) + r.offset.x, y = whole_part(r.at.y * t.height - 0.5f) + r.offset.y;
    const Square s = square_at(t, axes, r, x, y, 0);
    return texel_of(s.at[2].at[channel], s.at[3].at[channel], s.at[1].at[channel], s.at[0].at[channel]);
}

// The square of the texels that a step of the coordinates covers.
INLINE float squared_step(Texture t, int axes, Point at, Point step) {
    if (axes == CUBE) {
        const int face = face_of(at);
        const Point p = onto_face(face, at), d = onto_face(face, step);
        const float scale = 0.5f / (p.z * p.z);
        step = point_of(scale * (p.z * d.x - p.x * d.z), scale * (p.z * d.y - p.y * d.z), 0.0f);
    }
    const float x = step.x * t.width, y = step.y * t.height, z = step.z * t.depth;
    return x * x + y * y + z * z;
}

INLINE float lod_of_gradients(Texture t, int axes, Point at, Point along_x, Point along_y) {
    return 0.5f * log2(fmax(squared_step(t, axes, at, along_x), squared_step(t, axes, at, along_y)));
}

// For the texture hardware, which takes no offset here and may leave anything in the channels that a format lacks.

INLINE Point with_offset(Texture t, Request r) {
    if (r.offset.x) r.at.x += (float)r.offset.x / t.width;
    if (r.offset.y) r.at.y += (float)r.offset.y / t.height;
    if (r.offset.z) r.at.z += (float)r.offset.z / t.depth;
    return r.at;
}

INLINE Texel from_hardware(Texture t, vec4 v) {
    const uint channels = CHANNELS_OF(t.format);
    return texel_of(BITS_OF_FLOAT(v.x), channels > 1u ? BITS_OF_FLOAT(v.y) : 0u, channels > 2u ? BITS_OF_FLOAT(v.z) : 0u,
                    channels > 3u ? BITS_OF_FLOAT(v.w) : 0x3f800000u);
}
