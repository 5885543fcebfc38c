"""Marching cubes."""

import dataclasses
import math
from typing import Any

import numpy as np

from vkcompute._arguments import Progress, option, real_numbers, reporter, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh import _table
from vkcompute.mesh._formats import Volume
from vkcompute.mesh._frame import Frame
from vkcompute.mesh._slab import FORMATS, MOST_POINTS, TALLY_WORDS, Slab, Surface
from vkcompute.mesh._types import Grid, Mesh, MeshBuffers, overflow_error
from vkcompute.runtime import pieces
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.placement import as_given, place
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.shipped import check_binding, fill, largest_binding

_WHAT = "marching_cubes"
_HALO = 2  # planes
_ROW_BYTES = 12
_MOST_ROWS = 2**31 - 1  # since faces are int32
_LARGEST = float(np.finfo(np.float32).max)


def marching_cubes(
    volume: Any,
    level: float,
    spacing: Any = (1, 1, 1),
    origin: Any = (0, 0, 0),
    *,
    affine: Any = None,
    inside: str = "above",
    closed: bool = False,
    max_triangles: int | None = None,
    max_vertices: int | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Any:
    """The `Mesh` of the surface on which a volume equals `level`.

    `volume[i, j, k]` lies at `origin + (i, j, k) * spacing`, or where a 4×4 `affine` puts it. A `Grid` or `Volume` has
    its own frame. Inside is where the volume is above the level, or with `inside="below"` below it. `closed` caps the
    surface where it meets the border. Cells with a NaN are skipped and counted.

    With `max_triangles`, a volume on a device gives `MeshBuffers` and nothing is read back, so the call can be
    recorded. `max_vertices` is then three for each triangle, the most there can be, unless it is given.
    """
    frame = Frame.of(spacing, origin, affine, _WHAT)
    if isinstance(volume, Grid | Volume):
        if not np.array_equal(frame.matrix, np.eye(3)) or frame.origin.any():
            raise ArgumentError(f"{_WHAT}: the volume has its own spacing and origin; to give others, pass its .values")
        where: tuple[Any, Any, Any] = (
            (volume.spacing, volume.origin, None) if isinstance(volume, Grid) else (1, 0, volume.affine)
        )
        volume, frame = volume.values, Frame.of(*where, _WHAT)
    data, chosen = place(volume, device, f"{_WHAT}: volume")
    _check(data)
    level = float(real_numbers(level, (), f"{_WHAT}: level"))
    side = (1.0, -1.0)[option(inside, ("above", "below"), f"{_WHAT}: inside")]
    most = _capacities(max_triangles, max_vertices, data.size, chosen)
    if closed:
        data, frame = _bordered(data, level, side), Frame(frame.matrix, frame.origin - frame.matrix.sum(axis=1))
    if isinstance(data, Array):
        cubes = _Cubes(data, level, side, frame, chosen, progress)
        if most:
            return cubes.into_buffers(most)
        chosen._stream.refuse_if_recording("count a surface's triangles (give marching_cubes max_triangles)")
        return cubes.counted()

    if _planes_at_once(data, chosen) <= 2 * _HALO:  # then it is cut across its longest axis
        order = np.argsort(data.shape)[::-1]
        data, frame = data.transpose(order), Frame(frame.matrix[:, order], frame.origin)
    is_far = frame.is_far(data.shape)
    mesh = _Cubes(data, level, side, frame.local if is_far else frame, chosen, progress).counted()
    if most and (len(mesh.vertices) > most[0] or len(mesh.faces) > most[1]):
        raise overflow_error(len(mesh.vertices), len(mesh.faces), most)
    return dataclasses.replace(mesh, vertices=mesh.vertices + frame.origin) if is_far else mesh


def _check(data: np.ndarray | Array) -> None:
    if data.ndim != 3 or min(data.shape) < 2:
        raise ArgumentError(f"{_WHAT}: volume: expected three axes of at least 2 samples, got shape {data.shape}")
    if data.dtype not in (*FORMATS, np.bool_) if isinstance(data, Array) else data.dtype.kind not in "biuf":
        listed = ", ".join(map(str, FORMATS))
        raise ArgumentTypeError(
            f"{_WHAT}: volume: expected real numbers, on a device as {listed} or bool, got {data.dtype}"
        )


def _capacities(triangles: Any, vertices: Any, points: int, device: Device) -> tuple[int, int] | None:
    """The most vertices and triangles."""
    if triangles is None:
        if vertices is not None:
            raise ArgumentError(f"{_WHAT}: max_vertices goes with max_triangles, which was not given")
        return None
    triangles = min(whole_number(triangles, 0, _MOST_ROWS, f"{_WHAT}: max_triangles"), 5 * points)
    if vertices is None:
        return min(3 * triangles, 3 * points, largest_binding(device) // _ROW_BYTES), triangles
    return whole_number(vertices, 0, _MOST_ROWS, f"{_WHAT}: max_vertices"), triangles


def _bordered(data: np.ndarray | Array, level: float, side: float) -> np.ndarray:
    """The volume within a layer of samples that are outside: its own outermost value, if that is."""
    if isinstance(data, Array):
        raise ArgumentError(
            f"{_WHAT}: closed needs the volume on the host; on a device, give it a border that is outside"
        )
    outermost = (np.fmin if side > 0 else np.fmax).reduce(data, axis=None)
    if side * float(outermost) < side * level:
        return np.pad(data, 1, constant_values=outermost)
    return np.pad(data.astype(np.result_type(data, np.float32)), 1, constant_values=level - side * max(abs(level), 1))


def _is_native(data: np.ndarray | Array) -> bool:
    """Whether the shaders read it as it is. Float32 would round large integers, so on the host it does not."""
    return isinstance(data, Array) or (data.dtype.itemsize < 4 and data.dtype != np.int8) or data.dtype == np.float32


def _planes_at_once(data: np.ndarray | Array, device: Device) -> int:
    nbytes = min(largest_binding(device), device.limits.memory_bytes // 4)
    points = min(nbytes // (data.dtype.itemsize if _is_native(data) else 4), MOST_POINTS)
    planes = points // math.prod(data.shape[1:])
    return max(planes, 2 * _HALO + 1) if planes >= len(data) else planes


class _Cubes:
    """A volume, slab by slab. The mesh is the same however it is cut."""

    def __init__(
        self,
        data: np.ndarray | Array,
        level: float,
        side: float,
        frame: Frame,
        device: Device,
        progress: Progress | None,
    ) -> None:
        self._data, self._level, self._device, self._progress = data, level, device, reporter(progress, _WHAT)
        if (planes := _planes_at_once(data, device)) <= 2 * _HALO:
            raise ArgumentError(
                f"{_WHAT}: volume: {device.id} cannot take {2 * _HALO + 1} planes of shape {data.shape[1:]} at once"
            )
        self._cores = [piece.core[0] for piece in pieces.plan([len(data)], [_HALO], planes, planes)]
        self._surface = Surface(
            min(max(level, -_LARGEST), _LARGEST) if _is_native(data) else 0.0,
            side,
            frame.is_mirrored,
            device.array(frame.packed(data.shape, _WHAT)),
            device.array(_table.packed()),
        )

    def into_buffers(self, most: tuple[int, int]) -> MeshBuffers:
        check_binding(self._device, _ROW_BYTES * max(most), f"{_WHAT}: max_triangles and max_vertices")
        tally, outputs = self._device.zeros(TALLY_WORDS, np.uint32), self._outputs(*most)
        fill(outputs[1], -1)
        for core in self._cores:
            self._slab(core, tally, most).emit(*outputs)
        return MeshBuffers(*outputs, tally[:4])

    def counted(self) -> Mesh:
        """Each slab's counts are read back, so that its arrays can be made to measure."""
        device, todo, parts = self._device, self._cores[::-1], []
        room = min(largest_binding(device), device.limits.memory_bytes // 8) // _ROW_BYTES
        earlier = skipped = 0
        while todo:
            core, tally = todo.pop(), device.zeros(TALLY_WORDS, np.uint32)
            slab = self._slab(core, tally, (room, room))
            vertices, triangles, overflow, missing = tally.numpy()[:4].tolist()
            if overflow and len(core) > 1:
                todo += core[len(core) // 2 :], core[: len(core) // 2]
            else:
                if earlier + vertices > _MOST_ROWS:
                    raise ArgumentError(
                        f"{_WHAT}: the surface has over {_MOST_ROWS:,} vertices, which int32 cannot number"
                    )
                check_binding(device, _ROW_BYTES * max(vertices, triangles), f"{_WHAT}: the surface in one plane")
                slab.emit(*(outputs := self._outputs(vertices, triangles)), earlier)
                parts.append([as_given(output, self._data) for output in outputs])
                earlier, skipped = earlier + vertices, skipped + missing
            del slab
        joined = [_joined(arrays) for arrays in zip(*parts, strict=True)]
        return Mesh(joined[0], joined[1], joined[2], skipped)

    def _outputs(self, vertices: int, triangles: int) -> tuple[Array, Array, Array]:
        empty = self._device.empty
        return empty((vertices, 3), np.float32), empty((triangles, 3), np.int32), empty((vertices, 3), np.float32)

    def _slab(self, core: range, tally: Array, most: tuple[int, int]) -> Slab:
        self._progress(f"marching on {self._device.id}", core.start, len(self._data))
        if core.start:
            self._device._pause()
        reach = range(max(core.start - 1, 0), min(core.stop + _HALO, len(self._data)))
        samples = self._data[reach.start : reach.stop]
        if not _is_native(samples):  # the level comes off first, so that float32 keeps what matters
            with np.errstate(over="ignore"):
                samples = np.subtract(samples, self._level, out=np.empty(samples.shape, np.float32), dtype=np.float64)
        on_device = self._device.array(samples)
        return Slab(
            on_device.view(np.uint8) if samples.dtype == bool else on_device, core, reach, self._surface, tally, most
        )


def _joined(arrays: tuple[Any, ...]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    whole, start = arrays[0].device.empty((sum(map(len, arrays)), 3), arrays[0].dtype), 0
    for array in arrays:
        whole[start : (start := start + len(array))] = array
    return whole
