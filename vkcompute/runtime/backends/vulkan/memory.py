"""Vulkan buffers, each over an allocation of its own. The engine's pool cuts arrays out of them."""

import functools

import numpy as np

from vkcompute.errors import OutOfMemoryError
from vkcompute.runtime.backends.vulkan.api import NULL, check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.physical import COHERENT, PhysicalDevice

ATOM = 256  # the most that nonCoherentAtomSize may be

_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)


class Buffer:
    """`host` is the memory as bytes, where it is for staging or the device shares it with the host."""

    def __init__(self, device: LogicalDevice, physical: PhysicalDevice) -> None:
        self._device, self._physical = device, physical
        self.host: np.ndarray | None = None

    def allocate(self, nbytes: int, staging: bool = False) -> "Buffer":
        physical = self._physical
        try:
            self.handle = self._device.create(self, "Buffer", vk.VkBufferCreateInfo(size=nbytes, usage=_USAGE))
            self.number = int(ffi.cast("uint64_t", self.handle))
            type_ = self._bind(physical.staging_memory_types() if staging else physical.device_memory_types())
            self._coherent = bool(physical.memory_flags(type_) & COHERENT)
            if staging or physical.shares_memory(type_):
                address = ffi.new("void**")
                check(lib.vkMapMemory(self._device.handle, self._memory, 0, nbytes, 0, address), "vkMapMemory")
                self.host = np.frombuffer(ffi.buffer(address[0], nbytes), np.uint8)
        except BaseException:
            self.destroy()
            raise
        return self

    def _bind(self, preferred: list[int]) -> int:
        device, needs = self._device.handle, ffi.new("VkMemoryRequirements*")
        lib.vkGetBufferMemoryRequirements(device, self.handle, needs)
        type_ = next((type_ for type_ in preferred if needs.memoryTypeBits >> type_ & 1), None)
        if type_ is None:
            raise OutOfMemoryError("the driver has no kind of memory for a buffer")
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=type_)
        allocate = functools.partial(lib.vkAllocateMemory, device, ffi.addressof(info), NULL)
        self._memory = self._device.make(self, "DeviceMemory", allocate, "vkAllocateMemory")
        check(lib.vkBindBufferMemory(device, self.handle, self._memory, 0), "vkBindBufferMemory")
        return type_

    def flush(self, offset: int, size: int) -> None:
        """Show the device what the host wrote. The offset is a multiple of ATOM."""
        self._synchronize("vkFlushMappedMemoryRanges", offset, size)

    def invalidate(self, offset: int, size: int) -> None:
        """Show the host what the device wrote. The offset is a multiple of ATOM."""
        self._synchronize("vkInvalidateMappedMemoryRanges", offset, size)

    def _synchronize(self, function: str, offset: int, size: int) -> None:
        if not self._coherent:
            part = vk.VkMappedMemoryRange(memory=self._memory, offset=offset, size=size + -size % ATOM)
            check(getattr(lib, function)(self._device.handle, 1, ffi.addressof(part)), function)

    def destroy(self) -> None:
        self.host = None
        self._device.destroy(self)
