"""Launches captured with the content of all that they bind, so that each can be run again by itself, elsewhere."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vkcompute.runtime.backend import Backend, Command, Launch, Region, TextureCopy, placed
from vkcompute.simulator import HostLaunch
from vkcompute.toolchain.texture_layout import TextureLayout

_MOST_BYTES = 8 << 20  # of a launch's buffers


class Capturing:
    """A backend that captures each launch that has more groups than any before of its shader."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._most_groups: dict[bytes, int] = {}  # by SPIR-V
        self.kept: dict[bytes, HostLaunch] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def submit(self, command: Command) -> None:
        if isinstance(command, Launch):
            self._capture(command)
        self._backend.submit(command)

    def make_template(self, commands: Sequence[Command]) -> Sequence[Command]:
        return commands

    def submit_template(self, template: list[Command], places: Sequence[Region], pushes: Mapping[int, bytes]) -> None:
        self.replay(placed(template, places, pushes))

    def _capture(self, launch: Launch) -> None:
        key, bindings, (x, y, z) = launch.shader.spirv, launch.bindings, launch.groups
        if bindings.counts:
            x, y, z = np.frombuffer(self._content(bindings.counts[0]), np.uint32).tolist()
        if x * y * z <= self._most_groups.get(key, 0) or sum(each.size for each in bindings.by_slot()) > _MOST_BYTES:
            return
        images = {
            at: each for at, each in zip(bindings.textures, bindings.layouts, strict=True) if each.kind != "buffer"
        }
        spans = _joined([region for region in bindings.by_slot() if region not in images])
        memories = (*map(self._content, spans), *itertools.starmap(self._texels, images.items()))
        slots = tuple(_place(region, [*spans, *images]) for region in bindings.by_slot())
        addresses = None if "buffer_reference" in launch.shader.features else ()
        self.kept[key] = HostLaunch(
            launch.shader, (x, y, z), memories, slots, launch.push, bindings.layouts, bindings.samplers, addresses
        )
        self._most_groups[key] = x * y * z

    def _texels(self, region: Region, layout: TextureLayout) -> bytes:
        packed = Region(self._backend.allocate(region.size), 0, region.size)
        try:
            self._backend.submit(TextureCopy(region, packed, layout, is_upload=False))
            return self._content(packed)
        finally:
            self._backend.release(packed.memory)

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
