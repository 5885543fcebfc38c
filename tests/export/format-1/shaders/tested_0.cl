// OpenCL C 1.2, translated from SPIR-V by vkcompute. Launch it in groups of (64, 1, 1).

#define INLINE static inline __attribute__((always_inline))
#define ALIGNED(n) __attribute__((aligned(n)))
typedef long i64;
typedef ulong u64;
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef unsigned short f16;  // the bits of a half, which is computed as a float and rounded at each step

typedef struct { uint x, y, z; } uvec3;
INLINE uvec3 make_uvec3(uint x, uint y, uint z) { uvec3 v = {x, y, z}; return v; }
typedef uint __attribute__((may_alias)) any_uint;

typedef struct ALIGNED(8) { uint words[4]; } PushConstants;

__attribute__((noinline)) void invoke(__global u8 *y_, u64 y_offset, __global const u8 *table_, u64 table_offset, __global const u8 *restrict Scale_, u64 Scale_offset, const PushConstants push_constants, const uint *ids) {
    y_ += y_offset;
    table_ += table_offset;
    Scale_ += Scale_offset;
    const u8 *push = (const u8 *)&push_constants;
    const uvec3 gl_GlobalInvocationID_ = make_uvec3(ids[3] * 64u + ids[0], ids[4], ids[5]);
    uint i_;
    i_ = gl_GlobalInvocationID_.x;
    if (i_ < (*(const any_uint *)push)) {
        uint t1 = (*(__global any_uint *)(y_ + (u64)i_ * 4)) + ((*(__global const any_uint *)Scale_) * (*(__global const any_uint *)(table_ + (u64)i_ * 4)));
        *(__global any_uint *)(y_ + (u64)i_ * 4) = ((t1 * (*(__global const any_uint *)(Scale_ + 4))) + (*(const any_uint *)(push + 8))) + 1u;
    }
}

__kernel __attribute__((reqd_work_group_size(64, 1, 1))) void
tested_kernel(
    __global u8 *y_, u64 y_offset,
    __global const u8 *table_, u64 table_offset,
    __global const u8 *restrict Scale_, u64 Scale_offset,
    const PushConstants push_constants) {
    const uint ids[] = {(uint)get_local_id(0), (uint)get_local_id(1), (uint)get_local_id(2), (uint)get_group_id(0), (uint)get_group_id(1), (uint)get_group_id(2), (uint)get_num_groups(0), (uint)get_num_groups(1), (uint)get_num_groups(2)};
    invoke(y_, y_offset, table_, table_offset, Scale_, Scale_offset, push_constants, ids);
}
