"""What a driver's compiler says of a shader, through VK_KHR_pipeline_executable_properties."""

from typing import Any

from vkcompute.runtime.backends.vulkan.api import ffi, listed, text, vk
from vkcompute.runtime.backends.vulkan.physical import PhysicalDevice
from vkcompute.runtime.backends.vulkan.pipeline import Pipeline
from vkcompute.toolchain.shader import Shader

_EXTENSION = "VK_KHR_pipeline_executable_properties"
_LOCAL = "Local Memory Size"
_MEMBERS = ("b32", "i64", "u64", "f64")  # of a statistic's value, by its format
_PROPERTIES = vk.VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR
_STATISTIC = vk.VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR


class Compiler:
    """A device opened only to compile, so that it needs no memory and no fences."""

    def __init__(self, physical: PhysicalDevice) -> None:
        self.info, self._physical, features = physical.info, physical, physical.features
        self._tells = _EXTENSION in physical.extensions  # its one feature is then required of the driver
        asked = vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(
            pNext=features.compiling_chain, pipelineExecutableInfo=True
        )
        extensions = features.compiling_extensions + [_EXTENSION] * self._tells
        self._device = physical.open(asked if self._tells else features.compiling_chain, extensions)

    def statistics(self, shader: Shader) -> dict[str, int | float]:
        """Compile a shader, and give the figures by the driver's own names, if it has any."""
        flags = vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR if self._tells else 0
        pipeline = Pipeline(self._device, self._physical, shader, flags)
        try:
            return self._read(pipeline) if self._tells else {}
        finally:
            pipeline.destroy()

    def _read(self, pipeline: Pipeline) -> dict[str, int | float]:
        executables = self._list(
            "Properties", "Properties", _PROPERTIES, vk.VkPipelineInfoKHR(pipeline=pipeline.handle)
        )
        found: dict[str, int | float] = {}
        for index, executable in enumerate(executables):  # Intel has one for each subgroup size that it compiled
            prefix = f"{text(executable.name)}: " if len(executables) > 1 else ""
            if executable.subgroupSize:
                found[prefix + "Subgroup size"] = executable.subgroupSize
            which = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline.handle, executableIndex=index)
            statistics = self._list("Statistics", "Statistic", _STATISTIC, which)
            found |= {prefix + text(each.name): getattr(each.value, _MEMBERS[each.format]) for each in statistics}
        if self.info.vendor == "NVIDIA" and _LOCAL in found:  # whose driver leaves something else in the high word
            found[_LOCAL] = int(found[_LOCAL]) & 0xFFFFFFFF
        return found

    def _list(self, what: str, item: str, structure_type: int, info: Any) -> Any:
        function = self._device.function(f"vkGetPipelineExecutable{what}KHR")
        leading = self._device.handle, ffi.addressof(info)
        return listed(function, f"VkPipelineExecutable{item}KHR", *leading, structure_type=structure_type)
