// Fetching from each kind of texture at any level, inside and outside it, and asking for its size.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { ivec4 indices[]; };  // w is the level
layout(binding = 1) writeonly buffer Y { vec4 y[][7]; };
layout(binding = 2) writeonly buffer Z { ivec4 sizes[][7]; };  // w counts the levels
layout(binding = 3) uniform sampler1D line;
layout(binding = 4) uniform isampler1DArray lines;
layout(binding = 5) uniform sampler2D plane;
layout(binding = 6) uniform usampler2DArray planes;
layout(binding = 7) uniform sampler3D volume;
layout(binding = 8) uniform samplerBuffer row;
layout(binding = 9) uniform samplerCubeArray cubes;

void main() {
    uint i = gl_GlobalInvocationID.x;
    ivec4 p = indices[i];
    y[i][0] = texelFetch(line, p.x, p.w);
    y[i][1] = vec4(texelFetch(lines, p.xy, p.w));
    y[i][2] = texelFetch(plane, p.xy, p.w);
    y[i][3] = vec4(texelFetch(planes, p.xyz, p.w));
    y[i][4] = texelFetch(volume, p.xyz, p.w);
    y[i][5] = texelFetch(row, int(i % textureSize(row)));
    y[i][6] = texelFetchOffset(plane, p.xy, p.w, ivec2(2, -1));
    sizes[i][0] = ivec4(textureSize(line, p.w), 0, 0, textureQueryLevels(line));
    sizes[i][1] = ivec4(textureSize(lines, p.w), 0, textureQueryLevels(lines));
    sizes[i][2] = ivec4(textureSize(plane, p.w), 0, textureQueryLevels(plane));
    sizes[i][3] = ivec4(textureSize(planes, p.w), textureQueryLevels(planes));
    sizes[i][4] = ivec4(textureSize(volume, p.w), textureQueryLevels(volume));
    sizes[i][5] = ivec4(textureSize(row), 0, 0, 1);
    sizes[i][6] = ivec4(textureSize(cubes, p.w), textureQueryLevels(cubes));
}
