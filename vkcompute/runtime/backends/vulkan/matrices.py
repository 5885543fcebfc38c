"""The products of cooperative matrices that a Vulkan device has in hardware, and the subgroups that they need."""

import math
from typing import Any

from vkcompute.runtime.backends.vulkan.api import Handle, ffi, lib, listed, vk
from vkcompute.toolchain.lowering.matrices import counts_on_subgroup_size
from vkcompute.toolchain.lowering.matrix_shapes import Shape
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.narrow_floats import BFLOAT16, E4M3, E5M2
from vkcompute.toolchain.types import Scalar

_QUERY = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
_FULL_SUBGROUPS = 0x2  # among the flags of a pipeline's stage
_COMPONENTS = dict(  # by VkComponentTypeKHR
    enumerate(
        [Scalar("float", bits) for bits in (16, 32, 64)]
        + [Scalar("int", bits) for bits in (8, 16, 32, 64)]
        + [Scalar("uint", bits) for bits in (8, 16, 32, 64)]
    )
) | {1000141000: BFLOAT16, 1000491002: E4M3, 1000491003: E5M2}


def shapes_of(instance: Handle, physical: Handle, offered: set[str]) -> frozenset[Shape]:
    """Those whose components vkcompute knows. `offered` are the device's extensions."""
    if "VK_KHR_cooperative_matrix" not in offered:
        return frozenset()
    query = ffi.cast(f"PFN_{_QUERY}", lib.vkGetInstanceProcAddr(instance, _QUERY.encode()))
    structure_type = vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR
    products = listed(query, "VkCooperativeMatrixPropertiesKHR", physical, structure_type=structure_type)
    shapes = set()
    for each in products:
        types = each.AType, each.BType, each.CType, each.ResultType
        if all(type_ in _COMPONENTS for type_ in types):
            a, b, c, result = (_COMPONENTS[type_] for type_ in types)
            saturates = bool(each.saturatingAccumulation)
            shapes.add(Shape(each.MSize, each.NSize, each.KSize, a, b, c, result, saturates, each.scope))
    return frozenset(shapes)


def subgroup_options(physical: Handle, module: Module, size: int) -> dict[str, Any]:
    """The members of a pipeline's stage that give a module with matrices full subgroups of the size that is reported.

    Intel's drivers would otherwise choose a size for each shader. The device must have subgroup size control enabled.
    """
    if not counts_on_subgroup_size(module):
        return {}
    control = vk.VkPhysicalDeviceSubgroupSizeControlProperties()
    chain = vk.VkPhysicalDeviceProperties2(pNext=control)
    lib.vkGetPhysicalDeviceProperties2(physical, ffi.addressof(chain))
    options: dict[str, Any] = {}
    is_small_enough = math.prod(module.group_size) <= control.maxComputeWorkgroupSubgroups * size
    if control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT and is_small_enough:
        options["pNext"] = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=size)
    may_vary = module.version >= (1, 6) and not options
    if module.group_size[0] % (control.maxSubgroupSize if may_vary else size) == 0:
        options["flags"] = _FULL_SUBGROUPS
    return options
