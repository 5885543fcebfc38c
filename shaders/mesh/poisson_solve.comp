#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// Blurs a grid by its spectrum, in place, and solves Poisson's equation for it if asked: the result's Laplacian is then
// minus the grid. Launch an invocation a frequency.

layout(local_size_x = 256) in;

layout(binding = 0) buffer Spectrum { vec2 spectrum[]; };
layout(push_constant) uniform Arguments {
    uvec3 shape;
    float sigma;  // of the blur, in cells
    uint solves;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    uvec3 at = uvec3(i / shape.z / shape.y, i / shape.z % shape.y, i % shape.z);
    if (at.x >= shape.x) return;
    vec3 frequency = 6.2831853 * vec3(min(at, shape - at)) / vec3(shape);
    float square = dot(frequency, frequency), factor = exp(-0.5 * sigma * sigma * square);
    spectrum[i] *= solves == 0u ? factor : i == 0u ? 0.0 : factor / square;
}
