// A material where a ray hit it, with the model's colours and the textures. With ALPHA defined, also how much of the
// surface is there, and textures that are not bilinear or do not repeat.

layout(binding = 5) readonly buffer Attributes { uvec4 attributes[]; };  // of a vertex: u, v, its colour and its alpha
layout(binding = 6) readonly buffer Texels { uint texels[]; };           // a word for a colour, and a byte for an alpha

// A material's rows after the three of its numbers. An image is its first word, its width and its height.
const uint TEXTURE = 3u;        // an image, and then how both are sampled
const uint ALPHA_TEXTURE = 4u;  // an image, and then the cutoff, which is negative for blending
const uint ROWS = ALPHA_TEXTURE + 1u;

struct Material {
    vec3 color, emission;
    float specular, shininess, reflectance, transparency, ior;
};

uint material_row(uvec4 look, uint place) { return look.x + look.y * triangles[3u * place + 1u].w; }

vec3 from_srgb(uint word) {
    vec3 c = unpackUnorm4x8(word).rgb;
    return mix(pow((c + 0.055) / 1.055, vec3(2.4)), c / 12.92, lessThanEqual(c, vec3(0.04045)));
}

#ifdef ALPHA
// The four texels round a point, row by row, and how far it lies towards the right and the lower ones.
struct Footprint { uvec4 texels; vec2 share; };

// The sampling word has two bits for how u wraps, two for v, and one for the nearest texel.
const uint CLAMP = 1u, MIRROR = 2u, NEAREST = 16u;

Footprint footprint_at(uvec2 size, uint sampling, vec2 uv) {
    uvec2 wraps = uvec2(sampling, sampling >> 2) & 3u;
    vec2 from_top = vec2(uv.x, 1.0 - uv.y), mirrored = 1.0 - abs(1.0 - 2.0 * fract(0.5 * from_top));
    vec2 within = mix(fract(vec2(uv.x, -uv.y)), clamp(from_top, 0.0, 1.0), equal(wraps, uvec2(CLAMP)));
    within = mix(within, mirrored, equal(wraps, uvec2(MIRROR)));
    vec2 at = within * vec2(size) + 0.5;
    uvec2 after = uvec2(at), high = after % size, low = (high + size - 1u) % size;
    high = mix(min(after, size - 1u), high, equal(wraps, uvec2(0u)));
    low = mix(max(after, 1u) - 1u, low, equal(wraps, uvec2(0u)));
    vec2 share = (sampling & NEAREST) != 0u ? step(0.5, fract(at)) : fract(at);
    return Footprint(uvec4(low.yy, high.yy) * size.x + uvec4(low.x, high.x, low.x, high.x), share);
}

// From 0 to 255.
vec4 alphas_of(uint first, uvec4 at) {
    uvec4 word = first + at / 4u, words = uvec4(texels[word.x], texels[word.y], texels[word.z], texels[word.w]);
    return vec4(words >> 8u * (at % 4u) & 0xffu);
}

vec4 weights_of(vec2 share) { return vec4(1.0 - share.yy, share.yy) * vec2(1.0 - share.x, share.x).xyxy; }

// Texels count by their alphas, so that the colour of those that are not there gives no fringe to an edge.
vec3 texture_at(uint row, vec2 uv) {
    uvec4 image = records[row + TEXTURE], alpha_image = records[row + ALPHA_TEXTURE];
    Footprint near = footprint_at(image.yz, image.w, uv);
    vec4 weights = weights_of(near.share);
    if (alpha_image.yz == image.yz) weights *= alphas_of(alpha_image.x, near.texels) + 1e-6;
    uvec4 at = image.x + near.texels;
    vec3 sum = weights.x * from_srgb(texels[at.x]) + weights.y * from_srgb(texels[at.y]);
    sum += weights.z * from_srgb(texels[at.z]) + weights.w * from_srgb(texels[at.w]);
    return sum / dot(weights, vec4(1.0));
}

float cover_at(Hit hit) {
    uint instance = instance_row(hit.instance);
    uvec4 look = records[instance + LOOK];
    uint row = material_row(look, hit.place);
    uvec4 image = records[row + ALPHA_TEXTURE];
    float alpha = record(row + 2u).w, cutoff = uintBitsToFloat(image.w);
    if (look.z != NONE) {
        uvec3 vertices = look.z + ROW(uvec3, faces, records[instance + TREE].z + hit.face);
        mat3 own = mat3(
            uintBitsToFloat(attributes[vertices.x].xyw),
            uintBitsToFloat(attributes[vertices.y].xyw),
            uintBitsToFloat(attributes[vertices.z].xyw)
        );
        vec3 here = own[0] + hit.weights.x * (own[1] - own[0]) + hit.weights.y * (own[2] - own[0]);
        if (look.y != 0u) alpha *= here.z;  // an object's own material takes the place of the model's alphas too
        if (image.y != 0u) {
            Footprint near = footprint_at(image.yz, records[row + TEXTURE].w, here.xy);
            alpha *= dot(weights_of(near.share), alphas_of(image.x, near.texels)) / 255.0;
        }
    }
    float unrounded = alpha * (1.0 + 1e-6);  // so that 1 is whole, and an alpha that equals the cutoff is kept
    return cutoff >= 0.0 ? float(unrounded >= cutoff) : unrounded >= 1.0 ? 1.0 : max(alpha, 0.0);
}

bool is_glass_at(uint instance, uint place) {
    return record(material_row(records[instance_row(instance) + LOOK], place) + 2u).y > 0.0;
}
#else
// Bilinear and repeating.
vec3 texture_at(uint row, vec2 uv) {
    uvec3 image = records[row + TEXTURE].xyz;
    vec2 at = fract(vec2(uv.x, -uv.y)) * vec2(image.yz) + 0.5, share = fract(at);
    uvec2 high = uvec2(at) % image.yz, low = (high + image.yz - 1u) % image.yz;
    uint top = image.x + low.y * image.y, bottom = image.x + high.y * image.y;
    return mix(
        mix(from_srgb(texels[top + low.x]), from_srgb(texels[top + high.x]), share.x),
        mix(from_srgb(texels[bottom + low.x]), from_srgb(texels[bottom + high.x]), share.x),
        share.y
    );
}

// Materials from the 32nd on share a bit, and so may all be taken for glass.
bool is_glass_at(uint instance, uint place) {
    return (records[instance_row(instance) + TREE].y >> min(triangles[3u * place + 1u].w, 31u) & 1u) != 0u;
}
#endif

Material material_at(Hit hit, Surface s) {
    uvec4 look = records[instance_row(hit.instance) + LOOK];
    uint row = material_row(look, hit.place);
    vec4 first = record(row), second = record(row + 1u), third = record(row + 2u);
    Material m = Material(first.rgb, second.rgb, first.w, second.w, third.x, third.y, third.z);
    if (look.z != NONE) {
        vec2 uv = vec2(0.0);
        vec3 tint = vec3(0.0);
        [[unroll]] for (int corner = 0; corner < 3; corner++) {
            uvec4 own = attributes[look.z + s.vertices[corner]];
            uv += s.weights[corner] * uintBitsToFloat(own.xy);
            tint += s.weights[corner] * from_srgb(own.z);
        }
        m.color *= tint;
        if (records[row + TEXTURE].y != 0u) m.color *= texture_at(row, uv);
    }
    return m;
}
