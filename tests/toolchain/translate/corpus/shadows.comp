// Comparing with depths.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][2]; };
layout(binding = 2) uniform sampler2DShadow plane;
layout(binding = 3) uniform sampler2DArrayShadow planes;
layout(binding = 4) uniform samplerCubeShadow cube;

void main() {
    uint i = gl_GlobalInvocationID.x;
    Request r = requests[i];
    y[i][0] = vec4(textureLodOffset(plane, vec3(r.at.xy, r.reference), r.lod, ivec2(1, -1)),
                   textureProjLod(plane, vec4(r.at.xy, r.reference, r.divisor), 0.0),
                   texture(planes, vec4(r.at.xyw, r.reference)), texture(cube, vec4(r.at.xyz - 0.5, r.reference)));
    y[i][1] = textureGather(plane, r.at.xy, r.reference);
}
