// Specialization constants and expressions on them, as sizes of arrays and of the group.
#version 450

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int N = 2;
layout(constant_id = 2) const bool NEGATE = false;
layout(constant_id = 3) const float GAIN = 1.0;
const int M = N > 3 ? N * 2 - 1 : N << 1;
const ivec2 PAIR = ivec2(N, M).yx;

layout(binding = 0) writeonly buffer Y { float y[]; };
shared float tile[gl_WorkGroupSize.x];

void main() {
    float terms[M], sum = 0.0;
    for (int k = 0; k < M; k++) terms[k] = k * gl_LocalInvocationID.x;
    for (int k = 0; k < terms.length(); k++) sum += terms[k];
    tile[gl_LocalInvocationID.x] = sum * GAIN + PAIR.x;
    barrier();
    float mirrored = tile[gl_WorkGroupSize.x - 1 - gl_LocalInvocationID.x];
    y[gl_GlobalInvocationID.x] = NEGATE ? -mirrored : mirrored;
}
