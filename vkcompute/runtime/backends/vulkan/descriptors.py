"""What one command buffer binds: views of texel buffers and, where they cannot be pushed, descriptor sets."""

from collections import Counter
from typing import Any

from vkcompute.runtime.backend import Bindings, Region
from vkcompute.runtime.backends.vulkan.api import check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.images import number_of
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.pipeline import Pipeline
from vkcompute.toolchain.texels import FORMATS

_SETS = 64
_LEAST: Counter[int] = Counter({vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER: 512, vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER: 128})
_A_SET = -1  # stands beside the types of descriptor


class _Pool:
    """What is left in it is counted here: some drivers go on allocating from a full one, and others fail."""

    def __init__(self, device: LogicalDevice, capacity: Counter[int]) -> None:
        sizes = [
            vk.VkDescriptorPoolSize(type=type_, descriptorCount=n) for type_, n in capacity.items() if type_ != _A_SET
        ]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=capacity[_A_SET], pPoolSizes=sizes)
        self.handle = device.create(self, "DescriptorPool", info)
        self.capacity = self.left = capacity
        self.allocation = vk.VkDescriptorSetAllocateInfo(descriptorPool=self.handle, descriptorSetCount=1)

    def reserve(self, pipeline: Pipeline) -> bool:
        """Count off a set for this pipeline, if there is room for one."""
        needed = pipeline.descriptors + Counter([_A_SET])
        if has_room := needed <= self.left:
            self.left = self.left - needed
        return has_room


class Descriptors:
    def __init__(self, device: LogicalDevice) -> None:
        self._device = device
        self._pools: list[_Pool] = []  # sets come from the last
        self._known: dict[tuple[Pipeline, Bindings], Any] = {}
        self._has_texel_views = False

    def texel_view(self, region: Region, format_name: str) -> int:
        """The number of a new VkBufferView, which lasts until `reset`."""
        self._has_texel_views = True
        buffer, offset, size = region
        info = vk.VkBufferViewCreateInfo(
            buffer=buffer.handle, format=FORMATS[format_name].vulkan, offset=offset, range=size
        )
        return number_of(self._device.create(self, "BufferView", info))

    def set_for(self, pipeline: Pipeline, bindings: Bindings) -> Any:
        """A pointer to a set with these bindings."""
        found = self._known.get((pipeline, bindings))
        if found is None:
            found = self._known[pipeline, bindings] = self._write(pipeline, bindings)
        return found

    def _write(self, pipeline: Pipeline, bindings: Bindings) -> Any:
        while not (self._pools and self._pools[-1].reserve(pipeline)):
            self._add_pool(pipeline)
        device, allocation = self._device.handle, self._pools[-1].allocation
        allocation.pSetLayouts = pipeline.set_layouts
        made = ffi.new("VkDescriptorSet*")
        check(lib.vkAllocateDescriptorSets(device, ffi.addressof(allocation), made), "vkAllocateDescriptorSets")
        lib.vkUpdateDescriptorSetWithTemplate(
            device, made[0], pipeline.template, pipeline.packed(bindings, self.texel_view)
        )
        return made

    def _add_pool(self, pipeline: Pipeline) -> None:
        """Add a pool twice as large as the last, so that the one kept by `reset` soon serves alone."""
        last = self._pools[-1].capacity if self._pools else Counter[int]()
        self._pools.append(
            _Pool(self._device, (last + last) | _LEAST | Counter({_A_SET: _SETS}) | pipeline.descriptors)
        )

    def forget(self) -> None:
        """Let go of the pipelines and buffers that the sets name."""
        self._known.clear()

    def reset(self) -> None:
        self.forget()
        if self._has_texel_views:
            self._device.destroy(self)
            self._has_texel_views = False
        while len(self._pools) > 1:
            self._device.destroy(self._pools.pop(0))
        if self._pools and (pool := self._pools[0]).left != pool.capacity:
            check(lib.vkResetDescriptorPool(self._device.handle, pool.handle, 0), "vkResetDescriptorPool")
            pool.left = pool.capacity

    def destroy(self) -> None:
        self._device.destroy(self)
        while self._pools:
            self._device.destroy(self._pools.pop())
