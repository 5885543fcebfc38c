// Votes, ballots and masks, after a loop that parts the lanes.
#version 450
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_ballot : require

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[][16]; };

void main() {
    uint i = gl_GlobalInvocationID.x, value = x[i];
    while (value > 9) value = value / 2;
    bool odd = (value & 1) == 1;
    uvec4 ballot = subgroupBallot(odd);
    bool some = subgroupAny(odd);
    y[i] = uint[](gl_SubgroupID, gl_SubgroupInvocationID, uint(subgroupElect()), uint(some),
                  uint(subgroupAll(value > 0)), uint(subgroupAllEqual(uvec2(value > 0, 3))), ballot.x,
                  subgroupBallotBitCount(ballot),
                  subgroupBallotInclusiveBitCount(ballot), subgroupBallotExclusiveBitCount(ballot),
                  some ? subgroupBallotFindLSB(ballot) : 99, some ? subgroupBallotFindMSB(ballot) : 99,
                  uint(subgroupInverseBallot(ballot)) + 2 * uint(subgroupBallotBitExtract(ballot, 0)),
                  subgroupBroadcastFirst(value) + 10 * subgroupBroadcast(value, 0),
                  subgroupBallotBitCount(ballot & gl_SubgroupGtMask), gl_NumSubgroups);
}
