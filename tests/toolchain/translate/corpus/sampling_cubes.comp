// Sampling and gathering across the edges and corners of cubes.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][3]; };
layout(binding = 2) uniform samplerCube cube;
layout(binding = 3) uniform samplerCubeArray cubes;

void main() {
    uint i = gl_GlobalInvocationID.x;
    Request r = requests[i];
    y[i][0] = textureLod(cubes, r.at, r.lod);
    y[i][1] = textureGrad(cube, r.at.xyz, r.along_x.xyz, r.along_y.xyz);
    y[i][2] = textureGather(cube, r.at.xyz, 1);
}
