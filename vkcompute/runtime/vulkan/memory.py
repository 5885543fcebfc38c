"""Vulkan buffers, each over an allocation of its own. The engine's pool cuts arrays out of them."""

import numpy as np

from vkcompute.errors import OutOfMemoryError
from vkcompute.runtime.vulkan.api import NULL, Handle, check, create, ffi, lib, vk
from vkcompute.runtime.vulkan.physical import COHERENT, PhysicalDevice

ATOM = 256  # the most that nonCoherentAtomSize may be

_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)


class Buffer:
    """`host` is the memory as bytes, where it is for staging or the device shares it with the host."""

    def __init__(self, device: Handle, physical: PhysicalDevice, nbytes: int, staging: bool = False) -> None:
        self._device = device
        self._memory = NULL
        self.host: np.ndarray | None = None
        self.handle = create("Buffer", device, vk.VkBufferCreateInfo(size=nbytes, usage=_USAGE))
        self.number = int(ffi.cast("uint64_t", self.handle))
        try:
            type_ = self._bind(physical.staging_memory_types() if staging else physical.device_memory_types())
            self._coherent = bool(physical.memory_flags(type_) & COHERENT)
            if staging or physical.shares_memory(type_):
                address = ffi.new("void**")
                check(lib.vkMapMemory(device, self._memory, 0, nbytes, 0, address), "vkMapMemory")
                self.host = np.frombuffer(ffi.buffer(address[0], nbytes), np.uint8)
        except BaseException:
            self.destroy()
            raise

    def _bind(self, preferred: list[int]) -> int:
        needs = ffi.new("VkMemoryRequirements*")
        lib.vkGetBufferMemoryRequirements(self._device, self.handle, needs)
        type_ = next((type_ for type_ in preferred if needs.memoryTypeBits >> type_ & 1), None)
        if type_ is None:
            raise OutOfMemoryError("the driver has no kind of memory for a buffer")
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=type_)
        memory = ffi.new("VkDeviceMemory*")
        check(lib.vkAllocateMemory(self._device, ffi.addressof(info), NULL, memory), "vkAllocateMemory")
        self._memory = memory[0]
        check(lib.vkBindBufferMemory(self._device, self.handle, self._memory, 0), "vkBindBufferMemory")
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
            check(getattr(lib, function)(self._device, 1, ffi.addressof(part)), function)

    def destroy(self) -> None:
        self.host = None
        lib.vkDestroyBuffer(self._device, self.handle, NULL)
        lib.vkFreeMemory(self._device, self._memory, NULL)
