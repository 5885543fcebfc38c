#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Turns the sums of screen_spread.comp into weighted means, as floats in the nodes' first words. The means fade to 0
// away from the points. Launch an invocation a node.

layout(local_size_x = 256) in;

layout(binding = 0) buffer Sums { ivec2 sums[]; };
layout(push_constant) uniform Arguments {
    uint count;
    float fading;  // the weight under which a mean fades
    float least, most;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    vec2 sum = vec2(sums[i]);
    sums[i].x = floatBitsToInt(clamp(sum.x / length(vec2(sum.y, fading)), least, most));
}
