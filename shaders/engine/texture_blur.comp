#version 450

// The mean of 9×9 texels, one result an invocation. Along each axis, every read but the middle one falls between two
// texels, which the sampler's linear filter averages. So 25 reads do, and their speed is that of the texture hardware.

layout(local_size_x = 16, local_size_y = 8) in;

layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) uniform writeonly image2D target;

float offset_of(int tap) { return 2.0 * tap - 0.5 * sign(tap); }
float texels_in(int tap) { return tap == 0 ? 1.0 : 2.0; }

void main() {
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy), size = imageSize(target);
    if (any(greaterThanEqual(pixel, size))) return;
    vec2 centre = pixel + 0.5, texel = 1.0 / size;
    vec4 sum = vec4(0);
    for (int y = -2; y <= 2; y++) {
        for (int x = -2; x <= 2; x++) {
            sum += texels_in(x) * texels_in(y) * texture(source, (centre + vec2(offset_of(x), offset_of(y))) * texel);
        }
    }
    imageStore(target, pixel, sum / 81.0);
}
