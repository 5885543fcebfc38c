#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// One panel of the back substitution that turns a vector v into the inverse of L's transpose times v, from the last
// panel to the first. Every group works out the panel's part of the result, and takes its share from the rest of v.
// Launch an invocation for each column up to the panel's end.

layout(local_size_x = 64) in;

layout(binding = 0) readonly buffer Lower { double lower[]; };  // a tall matrix; see tall.glsl
layout(binding = 1) readonly buffer Inverses { double inverses[]; };
layout(binding = 2) buffer Vector { double vector[]; };
layout(binding = 3) writeonly buffer Result { double result[]; };
layout(push_constant) uniform Arguments { uint stride, panel; };

shared double part[64];

void main() {
    uint lane = gl_LocalInvocationIndex, column = gl_GlobalInvocationID.x, first = 64u * panel;
    double sum = 0.0;
    [[unroll]] for (uint i = 0u; i < 64u; i++) sum += inverses[(first + lane) * 64u + i] * vector[first + i];
    part[lane] = sum;
    barrier();
    if (column >= first) {
        result[column] = sum;
        return;
    }
    sum = vector[column];
    [[unroll]] for (uint i = 0u; i < 64u; i++) sum -= lower[column * stride + first + i] * part[i];
    vector[column] = sum;
}
