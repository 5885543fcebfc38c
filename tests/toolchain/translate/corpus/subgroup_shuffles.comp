// Shuffles of words, vectors and doubles, and a barrier within the subgroup.
#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[][8]; };

shared float tile[64];

void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_SubgroupInvocationID;
    uint size = subgroupBallotBitCount(subgroupBallot(true));
    float value = x[i], above = subgroupShuffleUp(value, 1), below = subgroupShuffleDown(value, 1);
    vec2 pair = subgroupShuffle(vec2(value, -value), size - 1 - lane);
    tile[gl_SubgroupID * size + lane] = value;
    subgroupMemoryBarrierShared();
    subgroupBarrier();
    y[i] = float[](gl_SubgroupID, lane, pair.x, pair.y, float(subgroupShuffleXor(double(value), size / 2)),
                   lane > 0 ? above : 0.0, lane + 1 < size ? below : 0.0, tile[gl_SubgroupID * size + size - 1]);
}
