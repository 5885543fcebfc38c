// The ways to sample a 2D texture.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][5]; };
layout(binding = 2) uniform sampler2D plane;

void main() {
    uint i = gl_GlobalInvocationID.x;
    Request r = requests[i];
    y[i][0] = texture(plane, r.at.xy);
    y[i][1] = textureLod(plane, r.at.xy, r.lod);
    y[i][2] = textureLodOffset(plane, r.at.xy, r.lod, ivec2(-3, 2));
    y[i][3] = textureProjLod(plane, vec3(r.at.xy, r.divisor), r.lod);
    y[i][4] = textureGrad(plane, r.at.xy, r.along_x.xy, r.along_y.xy);
}
