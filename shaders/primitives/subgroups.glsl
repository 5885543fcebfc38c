// An invocation's place in a group of GROUP, counted subgroup by subgroup.
//
// Vulkan does not say which invocations share a subgroup, and a driver may run fewer lanes than gl_SubgroupSize. So
// neither that nor gl_LocalInvocationIndex is used.

uint subgroup_lanes() { return GROUP / gl_NumSubgroups; }

uint position() { return gl_SubgroupID * subgroup_lanes() + gl_SubgroupInvocationID; }
