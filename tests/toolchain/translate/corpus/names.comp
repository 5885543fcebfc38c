// Names that mean something in C, CUDA or OpenCL.
#version 450

layout(local_size_x = 64) in;
layout(binding = 0) buffer kernel { int global[]; };
layout(push_constant) uniform Constants { int push; };

struct float4 { int x, auto, register; };
shared int threadIdx;
int M_PI_2 = 2, t1 = 1, t1_ = 5;

int get_local_id(int local) { return local + t1; }
int add_int(int signed, int _) { return signed * _; }

void main() {
    float4 constant = float4(1, 2, push);
    int NULL = constant.auto, _0 = constant.register, u8 = 3;
    if (gl_LocalInvocationIndex == 0) threadIdx = 7;
    barrier();
    global[gl_GlobalInvocationID.x] += add_int(get_local_id(NULL), _0) + u8 + M_PI_2 + threadIdx + t1_;
}
