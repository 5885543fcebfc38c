"""Transfers on a card's queues for copying, which run beside its kernels and beside each other.

Timeline semaphores order them with the main queue. A value is waited for only once its signal has been submitted, so
no interrupt can leave a queue waiting for ever.
"""

from vkcompute.base.interrupts import call_once
from vkcompute.runtime.backend import Copy
from vkcompute.runtime.backends.vulkan.api import NULL, Handle, check, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.barriers import AFTER_COPY
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.queue import Moment, Queue, Submission
from vkcompute.runtime.backends.vulkan.recorder import ONCE, in_its_buffer, record_transfer


class _Timeline:
    def __init__(self, device: LogicalDevice) -> None:
        kind = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = device.create(self, "Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        self._value = 0

    def next_moment(self) -> Moment:
        self._value += 1
        return Moment(self._semaphore, self._value)


class _CopyQueue:
    def __init__(self, device: LogicalDevice, family: int, index: int) -> None:
        self._device, self._timeline = device, _Timeline(device)
        self._handle = device.queue(family, index)
        self._pool = device.create(self, "CommandPool", vk.VkCommandPoolCreateInfo(queueFamilyIndex=family))
        self._command_buffers: list[Handle] = []
        # For each command buffer in use: when its copy ends, and for `call_once` whether that was submitted.
        self._copies: list[tuple[Moment, list[int]]] = []

    def start(self, copy: Copy, after: Moment | None = None) -> Moment:
        """Gives the moment at which it ends."""
        if len(self._copies) == len(self._command_buffers):
            self._command_buffers.append(self._device.command_buffer(self._pool))
        commands, end = self._command_buffers[len(self._copies)], self._timeline.next_moment()
        submitted: list[int] = []
        self._copies.append((end, submitted))
        check(lib.vkBeginCommandBuffer(commands, ffi.addressof(ONCE)), "vkBeginCommandBuffer")
        record_transfer(commands, copy, in_its_buffer)
        lib.vkCmdPipelineBarrier(commands, *AFTER_COPY)
        check(lib.vkEndCommandBuffer(commands), "vkEndCommandBuffer")
        submission = Submission(after, commands, end)
        check(call_once(submitted, lib.vkQueueSubmit, self._handle, 1, submission.info, NULL), "vkQueueSubmit")
        return end

    def last_end(self) -> Moment | None:
        return next((end for end, submitted in reversed(self._copies) if submitted == [0]), None)

    def reset(self) -> None:
        """All its copies have ended."""
        if self._copies:
            check(lib.vkResetCommandPool(self._device.handle, self._pool, 0), "vkResetCommandPool")
            self._copies = []


class CopyQueues:
    """One for downloads and, if the card has a second, one for uploads. See `Backend.start_aside`."""

    def __init__(self, device: LogicalDevice, main: Queue, queues: list[tuple[int, int]]) -> None:
        self._main, self._main_timeline = main, _Timeline(device)
        self._queues = [_CopyQueue(device, family, index) for family, index in queues]
        self._last_awaited: Moment | None = None
        self.is_busy = False

    def upload(self, copy: Copy) -> None:
        if len(self._queues) == 1:  # where it would wait behind the downloads, and so for the kernels
            self._main.add(copy)
            return
        self.is_busy = True
        self._main.flush()
        self._await(self._queues[1].start(copy))

    def download(self, copy: Copy) -> None:
        self.is_busy = True
        self._main.signal(*(ready := self._main_timeline.next_moment()))
        self._queues[0].start(copy, after=ready)

    def wait(self) -> None:
        """For the main queue too."""
        for queue in reversed(self._queues):
            if (end := queue.last_end()) and end != self._last_awaited:
                self._await(end)
        self._main.wait()
        for queue in self._queues:
            queue.reset()
        self.is_busy = False

    def _await(self, end: Moment) -> None:
        self._main.wait_on_device(*end, None)
        self._last_awaited = end
