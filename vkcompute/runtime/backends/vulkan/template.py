"""A plan's commands as a flat list of Vulkan calls, to be recorded on any memory with little Python.

The barriers are worked out once. All descriptors lie in one table, which a run fills in with two NumPy operations.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from vkcompute.runtime.backend import Barrier, Command, Copy, Fill, Launch, Pause, Region, TextureCopy
from vkcompute.runtime.backends.vulkan.api import Handle, ffi, lib, vk
from vkcompute.runtime.backends.vulkan.barriers import Accesses, accesses_of, barrier_between
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.recorder import Call, record_transfer

_COMMANDS_A_PART = 12  # each part is submitted at once, so that the device works while the next is recorded


def is_possible(commands: Sequence[Command]) -> bool:
    """It needs push descriptors, and takes only direct launches on buffers."""
    launches = [command for command in commands if type(command) is Launch]
    if TextureCopy in map(type, commands) or not all(
        each.bindings.are_plain() and not each.program.has_references for each in launches
    ):
        return False
    return all(launch.program.pushes_descriptors or not _descriptors(launch) for launch in launches)


class Template:
    def __init__(self, device: LogicalDevice, commands: Sequence[Command]) -> None:
        self._device, self._commands = device, commands
        self._where: list[tuple[Handle, int]] = []  # the buffer and offset of each place
        self._pushes: dict[int, bytearray] = {}  # by the index of their launch
        bound = [region for each in commands if type(each) is Launch for region in _descriptors(each)]
        # A row is a VkDescriptorBufferInfo: its place's row plus its own. Place 0 stands for none.
        self._place_of_row = np.array([memory + 1 if type(memory) is int else 0 for memory, _, _ in bound], np.intp)
        rows = [(0 if type(memory) is int else memory.number, offset, size or 1) for memory, offset, size in bound]
        # A region may start just before its place. Its offset then wraps round, and back when the place's is added.
        self._own_rows = np.array([number % 2**64 for row in rows for number in row], np.uint64).reshape(-1, 3)
        self._table = np.empty_like(self._own_rows)
        self._next_row = ffi.cast("VkDescriptorBufferInfo*", self._table.ctypes.data)
        self.parts = self._cut_into_parts()

    def _cut_into_parts(self) -> list[list[Call]]:
        parts: list[list[Call]] = []
        count, since_barrier = _COMMANDS_A_PART, None
        for at, command in enumerate(self._commands):
            if isinstance(command, Pause | Barrier):
                count = _COMMANDS_A_PART
                continue
            if count == _COMMANDS_A_PART:
                parts.append([])
                count, since_barrier = 0, None
            assert not isinstance(command, TextureCopy)
            since_barrier = self._add(parts[-1], at, command, since_barrier)
            count += 1
        return parts

    def _add(self, calls: list[Call], at: int, command: Launch | Copy | Fill, earlier: Accesses | None) -> Accesses:
        barrier, since_barrier = barrier_between(earlier, accesses_of(command))
        if barrier:
            calls.append((lib.vkCmdPipelineBarrier, barrier))
        if not isinstance(command, Launch):
            calls.append((_placed_transfer, (command, self._where)))
            return since_barrier
        pipeline = command.program
        calls.append((lib.vkCmdBindPipeline, (vk.VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle)))
        if rows := len(_descriptors(command)):
            calls.append((self._device.push_descriptors, (pipeline.template, pipeline.layout, 0, self._next_row)))
            self._next_row += rows
        if command.push:
            push = self._pushes[at] = bytearray(command.push)
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            calls.append((lib.vkCmdPushConstants, (pipeline.layout, stage, 0, len(push), ffi.from_buffer(push))))
        calls.append((lib.vkCmdDispatch, command.groups))
        return since_barrier

    def bind(self, places: Sequence[Region], pushes: Mapping[int, bytes]) -> None:
        """Make the calls in `parts` refer to these."""
        self._where[:] = [(memory.handle, offset) for memory, offset, _ in places]
        starts = [0, 0, 0]
        for memory, offset, _ in places:
            starts += memory.number, offset, 0
        np.add(np.array(starts, np.uint64).reshape(-1, 3).take(self._place_of_row, 0), self._own_rows, self._table)
        for at, push in pushes.items():
            self._pushes[at][:] = push


def _descriptors(launch: Launch) -> tuple[Region, ...]:
    return launch.program.descriptor_regions(launch.bindings)


def _placed_transfer(handle: Handle, command: Copy | Fill, where: list[tuple[Handle, int]]) -> None:
    def locate(region: Region) -> tuple[Handle, int]:
        buffer, start = where[region.memory]
        return buffer, start + region.offset

    record_transfer(handle, command, locate)
