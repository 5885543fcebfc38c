"""Sharing a Vulkan device's arrays with CUDA's libraries on the same NVIDIA card.

CUDA maps a slab when an array in it is first shared. Two timeline semaphores, one for each direction, order Vulkan's
queue with CUDA's legacy default stream. Work that touches a shared array waits for that stream, which then waits for
the work, so the two behave as one. Other work is left alone, and the host never waits.

Ownership is not passed to VK_QUEUE_FAMILY_EXTERNAL and back, since each side goes on using other parts of the slab.
That is one reason why this is for NVIDIA's own driver alone, whose buffers need no such transfer.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from vkcompute.errors import ArgumentError, Error
from vkcompute.runtime.backend import Foreign, NotSharedError, Region
from vkcompute.runtime.backends import dlpack
from vkcompute.runtime.backends.vulkan import cuda_driver
from vkcompute.runtime.backends.vulkan.api import check, ffi, vk
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.memory import Buffer
from vkcompute.runtime.backends.vulkan.queue import Queue

R = TypeVar("R")


class _Timeline:
    """A semaphore as both APIs know it. A value is waited for only once its signal has been queued."""

    def __init__(self, device: LogicalDevice, context: cuda_driver.Context) -> None:
        handle_type = vk.VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT
        exported = vk.VkExportSemaphoreCreateInfo(handleTypes=handle_type)
        kind = vk.VkSemaphoreTypeCreateInfo(pNext=exported, semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self.in_vulkan = device.create(self, "Semaphore", vk.VkSemaphoreCreateInfo(pNext=kind))
        info, descriptor = vk.VkSemaphoreGetFdInfoKHR(semaphore=self.in_vulkan, handleType=handle_type), ffi.new("int*")
        check(device.function("vkGetSemaphoreFdKHR")(device.handle, ffi.addressof(info), descriptor), "sharing arrays")
        self.in_cuda = context.import_semaphore(descriptor[0])
        self._value = 0

    def next_value(self) -> int:
        self._value += 1
        return self._value


class _Export:
    """Lives as long as the other library's array, and keeps our memory reserved."""

    def __init__(self, owner: object) -> None:
        self.owner = owner


class CudaLink:
    def __init__(self, device: LogicalDevice, queue: Queue, number: int) -> None:
        self.number = number  # CUDA's, for the card
        self._queue, self._context = queue, cuda_driver.Context(number)
        self._to_cuda, self._from_cuda = _Timeline(device, self._context), _Timeline(device, self._context)
        self._mappings: dict[Buffer, cuda_driver.Mapping] = {}
        # A region stays listed after its export is gone, until Vulkan has waited for what CUDA may still do with it.
        self._exports: list[tuple[Region, weakref.ref[_Export]]] = []

    def in_order(self, regions: Iterable[Region], work: Callable[..., R], *arguments: Any) -> R:
        """Queue work on these regions."""
        if not self._exports or not any(each.overlaps(shared) for each in regions for shared, _ in self._exports):
            return work(*arguments)
        self._wait_for_cuda()
        result = work(*arguments)
        self._hold_cuda_back()
        return result

    def export(self, region: Region, shape: tuple[int, ...], dtype: np.dtype, owner: object, stream: Any) -> object:
        """A DLPack capsule. `stream` is the consumer's, as the protocol gives it."""
        capsule = dlpack.capsule_of(self._pointer(region), shape, dtype, self.number, export := _Export(owner))
        if any(reference() is None for _, reference in self._exports):
            self._wait_for_cuda()  # which keeps the list short
        self._exports.append((region, weakref.ref(export)))
        value = self._hold_cuda_back()
        if stream is not None and stream > dlpack.LEGACY_STREAM:
            self._context.wait(self._to_cuda.in_cuda, value, stream)
        return capsule

    def adopt(self, producer: Any, name: str) -> Foreign:
        """Our own memory is shared. CUDA's cannot be, so CUDA copies it. `name` is the device's, for messages."""
        if (holder := int(producer.__dlpack_device__()[1])) != self.number:
            raise ArgumentError(
                f"array: cannot share a {type(producer).__name__}: it is on cuda:{holder}, "
                f"and {name} is the card cuda:{self.number}"
            )
        offered = dlpack.offered_by(producer)
        for slab, mapping in self._mappings.items():
            if offered.nbytes and 0 <= offered.pointer - mapping.pointer < slab.allocated_bytes:
                region = Region(slab, offered.pointer - mapping.pointer, offered.nbytes)
                return Foreign(offered.shape, offered.dtype, _Export(offered.capsule), region)

        def copy_to(region: Region) -> None:
            target = self._pointer(region)
            self._hold_cuda_back()
            self._context.copy(offered.pointer, target, offered.nbytes)
            self._wait_for_cuda(offered.capsule)

        return Foreign(offered.shape, offered.dtype, copy_to=copy_to)

    def release(self, slab: Buffer) -> None:
        if mapping := self._mappings.pop(slab, None):
            self._context.unmap(mapping)

    def close(self) -> None:
        """A slab that another library still uses stays mapped. CUDA then keeps its memory."""
        in_use = {region.memory for region, reference in self._exports if reference()}
        with contextlib.suppress(Error):  # at exit, CUDA may have shut down already
            for slab in self._mappings.keys() - in_use:
                self.release(slab)
            for timeline in (self._to_cuda, self._from_cuda):
                self._context.destroy_semaphore(timeline.in_cuda)

    def _pointer(self, region: Region) -> int:
        slab = region.memory
        if slab not in self._mappings:
            if not slab.is_exportable:
                raise NotSharedError("this array's memory cannot be shared; share a copy of it")
            self._mappings[slab] = self._context.map_memory(slab.file_descriptor(), slab.allocated_bytes)
        return self._mappings[slab].pointer + region.offset

    def _hold_cuda_back(self) -> int:
        """Until what Vulkan has queued has ended."""
        self._queue.signal(self._to_cuda.in_vulkan, value := self._to_cuda.next_value())
        self._context.wait(self._to_cuda.in_cuda, value)
        return value

    def _wait_for_cuda(self, kept: object = None) -> None:
        """`kept` is held until CUDA's work has ended."""
        live = [export for export in self._exports if export[1]()]
        self._context.signal(self._from_cuda.in_cuda, value := self._from_cuda.next_value())
        self._queue.wait_on_device(self._from_cuda.in_vulkan, value, kept)
        self._exports = live
