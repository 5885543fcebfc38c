// Arrays of textures, samplers and images, with indices that differ between groups and between invocations.
#version 450
#extension GL_EXT_nonuniform_qualifier : require

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][3]; };
layout(binding = 2) uniform sampler2D combined[3];
layout(binding = 3) uniform texture2D apart[2];
layout(binding = 4) uniform sampler samplers[2];
layout(binding = 5, r32ui) uniform uimage2D counts[2];

void main() {
    uint i = gl_GlobalInvocationID.x, group = gl_WorkGroupID.x;
    vec2 at = requests[i].at.xy;
    y[i][0] = textureLod(combined[nonuniformEXT(i % 3)], at, 0.0);
    y[i][1] = textureLod(sampler2D(apart[group % 2], samplers[group / 2 % 2]), at, 0.0);
    y[i][2] = texelFetch(combined[group % 3], textureSize(combined[group % 3], 0) - 1, 0);
    imageAtomicAdd(counts[nonuniformEXT(i % 2)], ivec2(group, 0), i);
}
