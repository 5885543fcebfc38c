// The ids of an invocation and its group, in three dimensions.
#version 450

layout(local_size_x = 4, local_size_y = 3, local_size_z = 2) in;
layout(binding = 0) writeonly buffer Y { uvec4 y[][2]; };

void main() {
    uvec3 at = gl_GlobalInvocationID, size = gl_NumWorkGroups * gl_WorkGroupSize;
    uint i = (at.z * size.y + at.y) * size.x + at.x;
    y[i][0] = uvec4(gl_LocalInvocationID, gl_LocalInvocationIndex);
    y[i][1] = uvec4(gl_WorkGroupID, gl_NumWorkGroups[i % 3]);
}
