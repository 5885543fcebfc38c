// Texels of any format are read into a buffer, and written from another. A constant picks the kind of number.
#version 450

layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) readonly buffer X { uvec4 x[]; };  // the bits of the numbers, as in y
layout(binding = 1) writeonly buffer Y { uvec4 y[]; };
layout(binding = 2) uniform sampler2D floats;
layout(binding = 3) uniform isampler2D ints;
layout(binding = 4) uniform usampler2D uints;
layout(binding = 5) uniform writeonly image2D new_floats;
layout(binding = 6) uniform writeonly iimage2D new_ints;
layout(binding = 7) uniform writeonly uimage2D new_uints;
layout(constant_id = 0) const int NUMBERS = 0;

void main() {
    ivec2 p = ivec2(gl_GlobalInvocationID.xy);
    uint i = p.y * 8 * gl_NumWorkGroups.x + p.x;
    if (NUMBERS == 0) {
        y[i] = floatBitsToUint(texelFetch(floats, p, 0));
        imageStore(new_floats, p, uintBitsToFloat(x[i]));
    } else if (NUMBERS == 1) {
        y[i] = uvec4(texelFetch(ints, p, 0));
        imageStore(new_ints, p, ivec4(x[i]));
    } else {
        y[i] = texelFetch(uints, p, 0);
        imageStore(new_uints, p, x[i]);
    }
}
