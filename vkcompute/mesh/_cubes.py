"""Marching cubes over a volume on one device, slab by slab. The mesh is the same however it is cut."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._slab import FORMATS, MOST_POINTS, TALLY_WORDS, Slab, Surface, count_slab, emit_slab, tables
from vkcompute.mesh._types import Mesh, MeshBuffers
from vkcompute.mesh.frame import WHAT, Frame
from vkcompute.mesh.planes import Planes, from_level
from vkcompute.operations import check_binding, largest_binding
from vkcompute.runtime import Array, Device
from vkcompute.scaling import pieces

HALO = 2  # planes
ROW_BYTES = 12
MOST_ROWS = 2**31 - 1  # since faces are int32


def check_volume(data: Any) -> None:
    if data.ndim != 3 or min(data.shape) < 2:
        raise ArgumentError(f"{WHAT}: volume: expected three axes of at least 2 samples, got shape {data.shape}")
    if data.dtype not in (*FORMATS, np.bool_) if isinstance(data, Array) else data.dtype.kind not in "biuf":
        listed = ", ".join(map(str, FORMATS))
        raise ArgumentTypeError(
            f"{WHAT}: volume: expected real numbers, on a device as {listed} or bool, got {data.dtype}"
        )


def check_count(vertices: int) -> None:
    if vertices > MOST_ROWS:
        raise ArgumentError(f"{WHAT}: the surface has over {MOST_ROWS:,} vertices, which int32 cannot number")


def reach_of(core: range, planes: int) -> range:
    """The planes that those of `core` need."""
    return range(max(core.start - 1, 0), min(core.stop + HALO, planes))


def _is_native(data: Planes | Array) -> bool:
    """Whether the shaders read it as it is. Float32 would round large integers, so on the host it does not."""
    return isinstance(data, Array) or (data.dtype.itemsize < 4 and data.dtype != np.int8) or data.dtype == np.float32


def planes_at_once(data: Planes | Array, device: Device) -> int:
    nbytes = min(largest_binding(device), device.limits.memory_bytes // 4)
    points = min(nbytes // (data.dtype.itemsize if _is_native(data) else 4), MOST_POINTS)
    planes = points // math.prod(data.shape[1:])
    return max(planes, 2 * HALO + 1) if planes >= len(data) else planes


class Cubes:
    def __init__(
        self, data: Planes | Array, level: float, side: float, frame: Frame, device: Device, progress: Progress
    ) -> None:
        self._data, self._level, self._device, self._progress = data, level, device, progress
        self._planes, self._most_rows = planes_at_once(data, device), MOST_ROWS
        if self._planes <= 2 * HALO:
            raise ArgumentError(
                f"{WHAT}: volume: {device.id} cannot take {2 * HALO + 1} planes of shape {data.shape[1:]} at once"
            )
        sample_level = level if _is_native(data) else 0.0
        self._surface = Surface(sample_level, side, frame.is_mirrored, *tables(device, frame, data.shape))

    def limit(self, planes: int, rows: int) -> None:
        """To so many planes in a slab, and triangles or vertices in a part of more than one plane."""
        self._planes, self._most_rows = min(self._planes, planes), rows

    def into_buffers(self, most: tuple[int, int]) -> MeshBuffers:
        check_binding(self._device, ROW_BYTES * max(most), f"{WHAT}: max_triangles and max_vertices")
        tally, outputs = self._device.zeros(TALLY_WORDS, np.uint32), self._outputs(*most)
        outputs[1].fill(-1)
        for core in self._cores(range(len(self._data))):
            slab = self._slab(core, tally)
            numbering = count_slab.unplanned(self._device, slab, self._surface, *most)
            emit_slab.unplanned(self._device, slab, self._surface, numbering, outputs, 0)
            del slab, numbering
        return MeshBuffers(*outputs, tally[:4])

    def parts(self, planes: range, numbered_on: bool = False) -> Iterator[tuple[range, Mesh]]:
        """The planes and the mesh of each slab, whose counts are read back so that its arrays are made to measure.

        A slab's faces also use the first vertices of the next. They number its own from 0, unless `numbered_on`.
        """
        device, todo, earlier = self._device, self._cores(planes)[::-1], 0
        room = min(largest_binding(device), device.limits.memory_bytes // 8) // ROW_BYTES
        while todo:
            slab = self._slab(core := todo.pop(), device.zeros(TALLY_WORDS, np.uint32))
            numbering = count_slab.unplanned(device, slab, self._surface, room, room)
            vertices, triangles, overflow, skipped = slab.tally.numpy()[:4].tolist()
            if (overflow or max(vertices, triangles) > self._most_rows) and len(core) > 1:
                count = min(max(2, ceil_div(max(vertices, triangles), self._most_rows)), len(core))
                todo += [core[len(core) * at // count : len(core) * (at + 1) // count] for at in reversed(range(count))]
            else:
                check_count(earlier + vertices)
                check_binding(device, ROW_BYTES * max(vertices, triangles), f"{WHAT}: the surface in one plane")
                outputs = self._outputs(vertices, triangles)
                emit_slab.unplanned(device, slab, self._surface, numbering, outputs, earlier if numbered_on else 0)
                yield core, Mesh(*outputs, skipped)
                earlier += vertices
                del outputs
            del slab, numbering

    def _cores(self, planes: range) -> list[range]:
        plan = pieces.plan([len(self._data)], [HALO], self._planes, self._planes, region=[planes])
        return [piece.core[0] for piece in plan]

    def _outputs(self, vertices: int, triangles: int) -> tuple[Array, Array, Array]:
        empty = self._device.empty
        return empty((vertices, 3), np.float32), empty((triangles, 3), np.int32), empty((vertices, 3), np.float32)

    def _slab(self, core: range, tally: Array) -> Slab:
        self._progress(f"marching on {self._device.id}", core.start, len(self._data))
        if core.start:
            self._device.flush()
        reach = reach_of(core, len(self._data))
        samples = self._data[reach.start : reach.stop]
        if not _is_native(self._data):  # the level comes off first, so that float32 keeps what matters
            samples = from_level(samples, self._level)
        on_device = self._device.array(samples)
        return Slab(on_device.view(np.uint8) if samples.dtype == bool else on_device, core, reach, tally)


def joined(parts: list[Mesh]) -> Mesh:
    """Of parts on a device that are numbered on from each other."""
    if len(parts) == 1:
        return parts[0]
    wholes = []
    for arrays in zip(*((part.vertices, part.faces, part.normals) for part in parts), strict=True):
        whole, start = arrays[0].device.empty((sum(map(len, arrays)), 3), arrays[0].dtype), 0
        for array in arrays:
            whole[start : (start := start + len(array))] = array
        wholes.append(whole)
    return Mesh(wholes[0], wholes[1], wholes[2], sum(part.skipped_cells for part in parts))
