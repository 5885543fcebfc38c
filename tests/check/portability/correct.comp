#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
// Each group's sum, with much that is right and could be taken for a fault.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
struct Padded { vec3 value; bool is_set; };
shared Padded parts[64];  // not all are written, and those are copied but never used
shared uint arrived;

void main() {
    uint i = gl_LocalInvocationIndex;
    if (i == 0) arrived = 0;
    barrier();
    float sum = subgroupAdd(x[gl_GlobalInvocationID.x]);
    if (subgroupElect()) parts[atomicAdd(arrived, 1)].value = vec3(sum, 0, 0);
    barrier();
    Padded copy = parts[i];
    barrier();
    parts[i] = copy;
    barrier();
    if (i == 0) {
        vec3 total = vec3(0);
        for (uint part = 0; part < arrived; part++) total += parts[part].value;
        y[gl_WorkGroupID.x] = total.x + total.y;
    }
}
