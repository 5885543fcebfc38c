"""Which of the toolchain's features a Vulkan device has, and the structs that switch them on."""

from typing import Any

from vkcompute.runtime.backends.vulkan.api import Handle, ffi, lib, vk

_ALWAYS, _NEVER = (1, 1), (9, 9)

# Each feature struct: its extension, the version that made it core, and the members that each feature needs.
_STRUCTS: dict[str, tuple[str, tuple[int, int], dict[str, str]]] = {
    "16BitStorageFeatures": (
        "",
        _ALWAYS,
        {
            "storage16": "storageBuffer16BitAccess",
            "uniform16": "uniformAndStorageBuffer16BitAccess",
            "push_constant16": "storagePushConstant16",
        },
    ),
    "8BitStorageFeatures": (
        "VK_KHR_8bit_storage",
        (1, 2),
        {
            "storage8": "storageBuffer8BitAccess",
            "uniform8": "uniformAndStorageBuffer8BitAccess",
            "push_constant8": "storagePushConstant8",
        },
    ),
    "ShaderFloat16Int8Features": (
        "VK_KHR_shader_float16_int8",
        (1, 2),
        {"float16": "shaderFloat16", "int8": "shaderInt8"},
    ),
    "ScalarBlockLayoutFeatures": ("VK_EXT_scalar_block_layout", (1, 2), {"scalar_layout": "scalarBlockLayout"}),
    "ShaderAtomicInt64Features": (
        "VK_KHR_shader_atomic_int64",
        (1, 2),
        {"int64_atomic": "shaderBufferInt64Atomics", "shared_int64_atomic": "shaderSharedInt64Atomics"},
    ),
    "ShaderSubgroupExtendedTypesFeatures": (
        "VK_KHR_shader_subgroup_extended_types",
        (1, 2),
        {"subgroup_extended_types": "shaderSubgroupExtendedTypes"},
    ),
    "VulkanMemoryModelFeatures": (
        "VK_KHR_vulkan_memory_model",
        (1, 2),
        {"memory_model": "vulkanMemoryModel vulkanMemoryModelDeviceScope"},
    ),
    "TimelineSemaphoreFeatures": ("VK_KHR_timeline_semaphore", (1, 2), {}),  # for copy queues, and sharing with CUDA
    "Maintenance4Features": ("VK_KHR_maintenance4", (1, 3), {}),  # allows LocalSizeId, which SPIR-V 1.6 uses
    "ShaderAtomicFloatFeaturesEXT": (
        "VK_EXT_shader_atomic_float",
        _NEVER,
        {
            f"{prefix}float{bits}_atomic{suffix}": f"shader{memory}Float{bits}{member}"
            for prefix, memory in (("", "Buffer"), ("shared_", "Shared"))
            for bits in (32, 64)
            for suffix, member in (("", "Atomics"), ("_add", "AtomicAdd"))
        },
    ),
    "ShaderAtomicFloat2FeaturesEXT": (
        "VK_EXT_shader_atomic_float2",
        _NEVER,
        {
            f"{prefix}float{bits}_atomic_min_max": f"shader{memory}Float{bits}AtomicMinMax"
            for prefix, memory in (("", "Buffer"), ("shared_", "Shared"))
            for bits in (32, 64)
        },
    ),
}
_CORE = {"float64": "shaderFloat64", "int64": "shaderInt64", "int16": "shaderInt16"}
# In the order of their bits in VkSubgroupFeatureFlags.
_SUBGROUP = ("basic", "vote", "arithmetic", "ballot", "shuffle", "shuffle_relative", "clustered", "quad")
_PLAIN_EXTENSIONS = (  # that have no struct of features
    "VK_KHR_portability_subset",  # which must be enabled where it exists
    "VK_KHR_shader_non_semantic_info",
    "VK_KHR_push_descriptor",
    "VK_EXT_external_memory_host",
)


class Features:
    """`names` are the features found; `chain` and `extensions` enable them in vkCreateDevice."""

    def __init__(self, physical: Handle, version: tuple[int, int], offered: set[str], subgroup: Any) -> None:
        self.extensions = [name for name in _PLAIN_EXTENSIONS if name in offered]
        self._structs: list[tuple[Any, dict[str, str]]] = []
        for name, (extension, core, members) in _STRUCTS.items():
            if version >= core or extension in offered:
                self.extensions += [extension] if version < core else []
                previous = self._structs[-1][0] if self._structs else None
                self._structs.append((getattr(vk, f"VkPhysicalDevice{name}")(pNext=previous), members))
        self.chain = vk.VkPhysicalDeviceFeatures2(pNext=self._structs[-1][0])
        lib.vkGetPhysicalDeviceFeatures2(physical, ffi.addressof(self.chain))

        core_features = self.chain.features
        for member, _ in ffi.typeof(core_features).fields:
            if member not in _CORE.values():  # robustBufferAccess above all, which slows every access
                setattr(core_features, member, 0)
        self.names = {
            feature
            for struct, members in [(core_features, _CORE), *self._structs]
            for feature, needed in members.items()
            if all(getattr(struct, member) for member in needed.split())
        }
        if subgroup.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
            self.names |= {
                f"subgroup_{n}" for bit, n in enumerate(_SUBGROUP) if subgroup.supportedOperations >> bit & 1
            }
