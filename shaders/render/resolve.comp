#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

// The mean of the samples, as bytes of sRGB or as the floats themselves. Launch an invocation for each word of `image`.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Sums { float sums[]; };
layout(binding = 1) writeonly buffer Image { uint image[]; };
layout(push_constant) uniform Arguments {
    uint count;  // of sums
    float samples;
    uint is_linear;
};

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (is_linear != 0u) {
        if (i < count) image[i] = floatBitsToUint(sums[i] / samples);
    } else if (4u * i < count) {
        uvec4 at = min(4u * i + uvec4(0u, 1u, 2u, 3u), count - 1u);
        vec4 c = vec4(sums[at.x], sums[at.y], sums[at.z], sums[at.w]) / samples;
        vec4 curved = 1.055 * pow(max(c, 0.003), vec4(1.0 / 2.4)) - 0.055;
        image[i] = packUnorm4x8(mix(curved, 12.92 * c, lessThanEqual(c, vec4(0.0031308))));
    }
}
