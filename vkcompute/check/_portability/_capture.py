"""Launches taken down with the content of their buffers, so that each can be run again by itself, elsewhere."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkcompute.runtime.backend import Backend, Command, Launch, Region
from vkcompute.toolchain.shader import Shader


class Captured(NamedTuple):
    shader: Shader
    groups: tuple[int, int, int]
    memories: tuple[bytes, ...]  # as they were before the launch
    slots: tuple[tuple[int, int, int], ...]  # the memory, offset and size of each; slots that overlap share a memory
    push: bytes


class Capturing:
    """A backend that asks `wants` before each launch, and hands those that it wants to `keep`."""

    def __init__(self, backend: Backend, wants: Callable[[Launch], bool], keep: Callable[[Captured], None]) -> None:
        self._backend, self._wants, self._keep = backend, wants, keep

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def submit(self, command: Command) -> None:
        if isinstance(command, Launch) and self._wants(command):
            spans = _joined(command.bindings.by_slot())
            slots = tuple(_place(region, spans) for region in command.bindings.by_slot())
            self._keep(Captured(command.shader, command.groups, tuple(map(self._content, spans)), slots, command.push))
        self._backend.submit(command)

    def _content(self, region: Region) -> bytes:
        data = np.empty(region.size, np.uint8)
        if data.size:
            self._backend.read(region, data)
        return data.tobytes()

    def prepare(self, commands: Sequence[Command]) -> list[Command]:
        return list(commands)

    def replay(self, prepared: list[Command]) -> None:
        for command in prepared:
            self.submit(command)

    def discard_replay(self, prepared: list[Command]) -> None:
        prepared.clear()


def _joined(regions: Sequence[Region]) -> list[Region]:
    spans: list[Region] = []
    for memory, start, size in sorted(regions, key=lambda region: (id(region.memory), region.offset, -region.size)):
        if spans and spans[-1].memory is memory and start < spans[-1].offset + spans[-1].size:
            _, first, length = spans.pop()
            start, size = first, max(length, start + size - first)
        spans.append(Region(memory, start, size))
    return spans


def _place(region: Region, spans: list[Region]) -> tuple[int, int, int]:
    memory, start, size = region
    return next(
        (index, start - first, size)
        for index, (other, first, length) in enumerate(spans)
        if other is memory and first <= start and start + size <= first + length
    )
