#version 430
layout(local_size_x = 64, local_size_y = 1, local_size_z = 1) in;

layout(binding = 3, std430) readonly buffer Arguments
{
    uint count;
    uint offsets[2];
} push_block;

layout(binding = 0, std430) buffer Y
{
    uint y[];
} y_block;

layout(binding = 2, std140) uniform Scale
{
    uint before;
    uint after;
} Scale_block;

layout(binding = 1, std430) readonly buffer Table
{
    uint table[];
} table_block;

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i < push_block.count)
    {
        y_block.y[i] = (((y_block.y[i] + (Scale_block.before * table_block.table[i])) * Scale_block.after) + push_block.offsets[1]) + 1u;
    }
}

