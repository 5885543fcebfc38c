// Gathering each component, with an offset that is constant or not, and with four. Integers are sampled too.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][7]; };
layout(binding = 2) uniform sampler2D plane;
layout(binding = 3) uniform isampler2DArray integers;

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec4 at = requests[i].at;
    const ivec2 four[] = {ivec2(0, 1), ivec2(-2, 3), ivec2(7, -8), ivec2(1, 0)};
    y[i][0] = textureGather(plane, at.xy);
    y[i][1] = textureGatherOffset(plane, at.xy, ivec2(2, -1), 1);
    y[i][2] = textureGatherOffset(plane, at.xy, ivec2(i % 5, -int(i % 3)), 2);
    y[i][3] = textureGatherOffsets(plane, at.xy, four, 1);
    y[i][4] = textureGather(plane, at.xy, 3);
    y[i][5] = vec4(textureGather(integers, at.xyw, 1));
    y[i][6] = vec4(texture(integers, at.xyw));
}
