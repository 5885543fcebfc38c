// Each kind of storage image is read and then written, inside and outside it, and asked for its size.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { ivec4 indices[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][9]; };
layout(binding = 2) writeonly buffer Z { ivec3 sizes[]; };
layout(binding = 3, rg16f) uniform image1D line;
layout(binding = 4, r8i) uniform iimage1DArray lines;
layout(binding = 5, rgba8) uniform image2D plane;
layout(binding = 6, rgba16ui) uniform uimage2DArray planes;
layout(binding = 7, rgba32f) uniform image3D volume;
layout(binding = 8, rg8_snorm) uniform imageCube cube;
layout(binding = 9, rgb10_a2) uniform imageCubeArray cubes;
layout(binding = 10, r16) uniform imageBuffer row;
layout(binding = 11, rg16f) uniform readonly image2D fixed_plane;

#define SWAP_FOR_ONES(slot, image, at, type) { y[i][slot] = vec4(imageLoad(image, at)); imageStore(image, at, type(1)); }

void main() {
    uint i = gl_GlobalInvocationID.x;
    ivec3 p = indices[i].xyz;
    // No two invocations have the same indices, and these tests keep it so where there are fewer axes.
    if (p.y == 0 && p.z == 0) SWAP_FOR_ONES(0, line, p.x, vec4)
    if (p.z == 0) SWAP_FOR_ONES(1, lines, p.xy, ivec4)
    if (p.z == 0) SWAP_FOR_ONES(2, plane, p.xy, vec4)
    SWAP_FOR_ONES(3, planes, p, uvec4)
    SWAP_FOR_ONES(4, volume, p, vec4)
    SWAP_FOR_ONES(5, cube, p, vec4)
    SWAP_FOR_ONES(6, cubes, p, vec4)
    if (p.y == 0 && p.z == 0 && uint(p.x) < imageSize(row)) SWAP_FOR_ONES(7, row, p.x, vec4)
    y[i][8] = imageLoad(fixed_plane, p.xy);
    if (i != 0) return;
    sizes[0] = ivec3(imageSize(line), 0, 0);
    sizes[1] = ivec3(imageSize(lines), 0);
    sizes[2] = ivec3(imageSize(plane), 0);
    sizes[3] = imageSize(planes);
    sizes[4] = imageSize(volume);
    sizes[5] = ivec3(imageSize(cube), 0);
    sizes[6] = imageSize(cubes);
    sizes[7] = ivec3(imageSize(row), 0, 0);
}
