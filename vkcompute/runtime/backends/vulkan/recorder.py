"""One command buffer, written with a barrier before each command, so that each sees all that came before."""

from typing import Any

from vkcompute.base.interrupts import call_once
from vkcompute.runtime.backend import Copy, Fill, Launch
from vkcompute.runtime.backends.vulkan.api import NULL, Handle, check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.descriptors import Descriptors
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice

_COMPUTE = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
_ANY = _COMPUTE | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_HOST = vk.VK_PIPELINE_STAGE_HOST_BIT
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_STAGE = vk.VK_SHADER_STAGE_COMPUTE_BIT


def _barrier(source: int, target: int) -> Any:
    return ffi.new("VkMemoryBarrier*", [vk.VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, source, target])


_SHADER_ACCESS = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_UNIFORM_READ_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_BETWEEN_LAUNCHES = _barrier(vk.VK_ACCESS_SHADER_WRITE_BIT, _SHADER_ACCESS)
_BETWEEN_ANY = _barrier(_WRITES, _SHADER_ACCESS | vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT)
_BEFORE_HOST = _barrier(_WRITES, vk.VK_ACCESS_HOST_READ_BIT | vk.VK_ACCESS_HOST_WRITE_BIT)
_ONCE = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)
_OFTEN = vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)


class Recorder:
    def __init__(self, device: LogicalDevice, family: int) -> None:
        self._device = device
        self._descriptors = Descriptors(device)
        self._pool = device.create(self, "CommandPool", vk.VkCommandPoolCreateInfo(queueFamilyIndex=family))
        info = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        made = ffi.new("VkCommandBuffer*")
        check(lib.vkAllocateCommandBuffers(device.handle, ffi.addressof(info), made), "vkAllocateCommandBuffers")
        self.handle = made[0]

    def begin(self, once: bool) -> None:
        """Start afresh. Whatever was recorded before has ended."""
        self._descriptors.reset()
        check(lib.vkResetCommandPool(self._device.handle, self._pool, 0), "vkResetCommandPool")
        check(lib.vkBeginCommandBuffer(self.handle, ffi.addressof(_ONCE if once else _OFTEN)), "vkBeginCommandBuffer")
        self._pipeline = self._set = None
        self._after_launch = False
        self._ended: list[int] = []  # for `call_once`

    def add(self, command: Launch | Copy | Fill) -> None:
        if isinstance(command, Launch):
            self.launch(command)
            return
        self._before_transfer()
        target, target_offset, size = command.target
        if isinstance(command, Fill):
            lib.vkCmdFillBuffer(self.handle, target.handle, target_offset, size, command.word)
        else:
            source, source_offset, _ = command.source
            part = ffi.new("VkBufferCopy*", [source_offset, target_offset, size])
            lib.vkCmdCopyBuffer(self.handle, source.handle, target.handle, 1, part)

    def launch(self, launch: Launch) -> None:
        pipeline, (x, y, z), bindings, push = launch.program, launch.groups, launch.bindings, launch.push
        handle = self.handle
        if self._after_launch:
            lib.vkCmdPipelineBarrier(handle, _COMPUTE, _COMPUTE, 0, 1, _BETWEEN_LAUNCHES, 0, NULL, 0, NULL)
        else:
            lib.vkCmdPipelineBarrier(handle, _ANY, _ANY, 0, 1, _BETWEEN_ANY, 0, NULL, 0, NULL)
            self._after_launch = True
        if pipeline is not self._pipeline:
            self._pipeline = self._set = None  # unknown, should an interrupt come between binding and noting it
            lib.vkCmdBindPipeline(handle, _BIND_POINT, pipeline.handle)
            self._pipeline = pipeline
        if pipeline.descriptors.size and (wanted := self._descriptors.set_for(pipeline, bindings)) is not self._set:
            self._set = None
            lib.vkCmdBindDescriptorSets(handle, _BIND_POINT, pipeline.layout, 0, 1, wanted, 0, NULL)
            self._set = wanted
        if push:
            lib.vkCmdPushConstants(handle, pipeline.layout, _STAGE, 0, len(push), push)
        lib.vkCmdDispatch(handle, x, y, z)

    def _before_transfer(self) -> None:
        lib.vkCmdPipelineBarrier(self.handle, _ANY, _ANY, 0, 1, _BETWEEN_ANY, 0, NULL, 0, NULL)
        self._after_launch = False

    def update(self, buffer: Handle, offset: int, data: bytes) -> None:
        """Write a few whole words, which travel in the command buffer."""
        self._before_transfer()
        lib.vkCmdUpdateBuffer(self.handle, buffer, offset, len(data), data)

    def timestamp(self, pool: Handle, query: int) -> None:
        lib.vkCmdResetQueryPool(self.handle, pool, query, 1)
        lib.vkCmdWriteTimestamp(self.handle, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query)

    def end(self) -> None:
        """It may be called again, to no effect."""
        self._descriptors.forget()
        self._pipeline = self._set = None
        if not self._ended:
            lib.vkCmdPipelineBarrier(self.handle, _ANY, _HOST, 0, 1, _BEFORE_HOST, 0, NULL, 0, NULL)
        check(call_once(self._ended, lib.vkEndCommandBuffer, self.handle), "vkEndCommandBuffer")

    def destroy(self) -> None:
        self._device.destroy(self)
        self._descriptors.destroy()
