// Uniform blocks and push constants, indexed by variables.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Y { vec4 y[]; };
layout(binding = 1) uniform Scene { mat4 view; float weights[3]; };
layout(set = 1, binding = 0) uniform Extra { ivec2 shift; };
layout(push_constant) uniform Constants { uint pick; vec4 colours[2]; float gain; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    y[i] = view * colours[pick] * weights[i % 3] * gain + vec4(shift, shift);
}
