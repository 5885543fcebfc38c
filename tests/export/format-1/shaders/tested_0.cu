// CUDA C, translated from SPIR-V by vkcompute. Launch it in groups of (64, 1, 1).

#define INLINE static __device__ __forceinline__
#define ALIGNED(n) __align__(n)
typedef unsigned int uint;
typedef long long i64;
typedef unsigned long long u64;
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef unsigned short f16;  // the bits of a half, which is computed as a float and rounded at each step

typedef struct { uint x, y, z; } uvec3;
INLINE uvec3 make_uvec3(uint x, uint y, uint z) { uvec3 v = {x, y, z}; return v; }

typedef struct ALIGNED(8) { uint words[4]; } PushConstants;

extern "C" __global__ void __launch_bounds__(64)
tested_kernel(
    u8 *y_,
    const u8 *table_,
    const u8 *__restrict__ Scale_,
    const PushConstants push_constants) {
    const u8 *push = (const u8 *)&push_constants;
    const uvec3 gl_GlobalInvocationID_ = make_uvec3(blockIdx.x * 64u + threadIdx.x, blockIdx.y, blockIdx.z);
    uint i_;
    i_ = gl_GlobalInvocationID_.x;
    if (i_ < (*(const uint *)push)) {
        uint t1 = (*(uint *)(y_ + (u64)i_ * 4)) + ((*(const uint *)Scale_) * (*(const uint *)(table_ + (u64)i_ * 4)));
        *(uint *)(y_ + (u64)i_ * 4) = ((t1 * (*(const uint *)(Scale_ + 4))) + (*(const uint *)(push + 8))) + 1u;
    }
}
