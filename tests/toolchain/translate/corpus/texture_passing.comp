// Textures and samplers that are bound apart, handed to functions, and used on both sides of barriers in a loop.
// Invocations trade values through a coherent image.
#version 450

layout(local_size_x = 64) in;
struct Request { vec4 at, along_x, along_y; float lod, divisor, reference; };
layout(binding = 0) readonly buffer X { Request requests[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[][4]; };
layout(binding = 2) uniform texture2D first;
layout(binding = 3) uniform sampler2D second;
layout(binding = 4) uniform sampler one;
layout(binding = 5) uniform sampler other;
layout(binding = 6, rgba32f) uniform coherent image2D mailbox;
layout(push_constant) uniform P { int turns; };

// Gives what the neighbouring invocation has sampled.
vec4 traded(vec4 mine) {
    ivec2 p = ivec2(gl_LocalInvocationID.x, gl_WorkGroupID.x);
    barrier();
    imageStore(mailbox, p, mine);
    memoryBarrierImage();
    barrier();
    return imageLoad(mailbox, p ^ ivec2(33, 0));
}

vec4 paired(texture2D image, sampler how, vec2 at) { return textureLod(sampler2D(image, how), at, 0.0); }

vec4 after_trading(sampler2D image, vec2 at) { return textureLod(image, traded(at.xyxy).xy, 0.0); }

void main() {
    uint i = gl_GlobalInvocationID.x;
    vec2 at = requests[i].at.xy;
    for (int turn = 0; turn < turns; turn++) {
        y[i][2 * turn] = traded(turn == 0 ? paired(first, one, at) : paired(first, other, at));
        y[i][2 * turn + 1] = after_trading(second, at + turn);
    }
}
