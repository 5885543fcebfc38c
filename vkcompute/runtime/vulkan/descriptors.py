"""Descriptor sets for one command buffer, from pools that are added as they fill."""

from typing import Any

from vkcompute.runtime.backend import Region
from vkcompute.runtime.vulkan.api import NULL, Handle, check, create, ffi, lib, vk
from vkcompute.runtime.vulkan.pipeline import Pipeline

_SETS, _BUFFERS, _UNIFORMS = 64, 512, 128


class Descriptors:
    """What is left in a pool is counted here: some drivers go on allocating from a full one, and others fail."""

    def __init__(self, device: Handle) -> None:
        self._device = device
        self._pools: list[Handle] = []
        self._capacity = self._left = (0, 0, 0)
        self._info = vk.VkDescriptorSetAllocateInfo(descriptorSetCount=1)
        self._address = ffi.addressof(self._info)
        self._known: dict[tuple[Pipeline, tuple[Region, ...]], Any] = {}

    def set_for(self, pipeline: Pipeline, regions: tuple[Region, ...]) -> Any:
        """A pointer to a set that binds these regions."""
        found = self._known.get((pipeline, regions))
        if found is None:
            found = self._known[pipeline, regions] = self._write(pipeline, regions)
        return found

    def _write(self, pipeline: Pipeline, regions: tuple[Region, ...]) -> Any:
        sets, buffers, uniforms = self._left
        if not sets or buffers < pipeline.buffers or uniforms < pipeline.uniforms:
            sets, buffers, uniforms = self._add_pool(pipeline)
        self._left = (sets - 1, buffers - pipeline.buffers, uniforms - pipeline.uniforms)
        self._info.pSetLayouts = pipeline.set_layouts
        made = ffi.new("VkDescriptorSet*")
        check(lib.vkAllocateDescriptorSets(self._device, self._address, made), "vkAllocateDescriptorSets")
        numbers: list[int] = []
        for buffer, offset, size in regions:
            numbers += (buffer.number, offset, size or 1)  # a range may not be empty
        data = ffi.from_buffer(pipeline.descriptors.pack(*numbers))
        lib.vkUpdateDescriptorSetWithTemplate(self._device, made[0], pipeline.template, data)
        return made

    def _add_pool(self, pipeline: Pipeline) -> tuple[int, int, int]:
        """Add a pool twice as large as the last, so that the one kept by `reset` soon serves alone."""
        least = (_SETS, max(_BUFFERS, pipeline.buffers), max(_UNIFORMS, pipeline.uniforms))
        sets, buffers, uniforms = (max(2 * last, floor) for last, floor in zip(self._capacity, least, strict=True))
        sizes = [
            vk.VkDescriptorPoolSize(type=vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, descriptorCount=buffers),
            vk.VkDescriptorPoolSize(type=vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, descriptorCount=uniforms),
        ]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=sets, pPoolSizes=sizes)
        self._pools.append(create("DescriptorPool", self._device, info))
        self._info.descriptorPool = self._pools[-1]
        self._capacity = (sets, buffers, uniforms)
        return self._capacity

    def forget(self) -> None:
        """Let go of the pipelines and buffers that the sets name."""
        self._known.clear()

    def reset(self) -> None:
        self.forget()
        if self._left != self._capacity:
            while len(self._pools) > 1:
                lib.vkDestroyDescriptorPool(self._device, self._pools.pop(0), NULL)
            check(lib.vkResetDescriptorPool(self._device, self._pools[0], 0), "vkResetDescriptorPool")
            self._left = self._capacity

    def destroy(self) -> None:
        while self._pools:
            lib.vkDestroyDescriptorPool(self._device, self._pools.pop(), NULL)
