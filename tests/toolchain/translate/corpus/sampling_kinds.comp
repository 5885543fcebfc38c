// Sampling textures of one and three dimensions, and with layers.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][6]; };
layout(binding = 2) uniform sampler1D line;
layout(binding = 3) uniform sampler1DArray lines;
layout(binding = 4) uniform sampler2DArray planes;
layout(binding = 5) uniform sampler3D volume;

void main() {
    uint i = gl_GlobalInvocationID.x;
    Request r = requests[i];
    y[i][0] = textureProjLod(line, vec2(r.at.x, r.divisor), r.lod);
    y[i][1] = textureLodOffset(lines, r.at.xw, r.lod, 2);
    y[i][2] = textureLod(planes, r.at.xyw, r.lod);
    y[i][3] = textureLodOffset(volume, r.at.xyz, r.lod, ivec3(1, 0, -2));
    y[i][4] = textureLod(lines, r.at.xw, r.lod);
    y[i][5] = textureGrad(volume, r.at.xyz, r.along_x.xyz, r.along_y.xyz);
}
