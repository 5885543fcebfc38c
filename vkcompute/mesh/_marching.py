"""Marching cubes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import Progress, finite_number, option, reporter, whole_number
from vkcompute.errors import ArgumentError
from vkcompute.formats.volumes.volume import Volume
from vkcompute.mesh._cubes import Cubes, check_volume, joined
from vkcompute.mesh._slab import MOST_ROWS, ROW_BYTES
from vkcompute.mesh._types import Grid, Mesh, MeshBuffers, overflow_error
from vkcompute.mesh.frame import WHAT, Frame
from vkcompute.mesh.host import HostMarcher, renumbered
from vkcompute.operations import largest_binding, place, returning_inputs
from vkcompute.runtime import Array, ArrayInput, DeviceLike
from vkcompute.runtime.internals import refuse_if_recording
from vkcompute.scaling import lazy

_ONES, _ZEROS = (1, 1, 1), (0, 0, 0)
_OF_INDICES = Frame.of(_ONES, _ZEROS, None)


@returning_inputs
def marching_cubes(
    volume: ArrayInput | Grid | Volume,
    level: float,
    spacing: ArrayLike = _ONES,
    origin: ArrayLike = _ZEROS,
    *,
    affine: ArrayLike | None = None,
    inside: str = "above",
    closed: bool = False,
    max_triangles: int | None = None,
    max_vertices: int | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Mesh[np.ndarray | Array] | MeshBuffers:
    """The `Mesh` of the surface on which a volume equals `level`.

    `volume[i, j, k]` lies at `origin + (i, j, k) * spacing`, or where a 4×4 `affine` puts it. A `Grid` or `Volume` has
    its own frame. Inside is where the volume is above the level, or with `inside="below"` below it. `closed` caps the
    surface where it meets the border. Cells with a NaN are skipped and counted. A map of a file or a Dask array
    is read a slab at a time, and the latter is computed at once.

    With `max_triangles`, a volume on a device gives `MeshBuffers` and nothing is read back, so the call can be
    recorded. `max_vertices` is then three for each triangle, the most there can be, unless it is given.
    """
    has_frame = spacing is not _ONES or origin is not _ZEROS or affine is not None
    values, frame = _framed(volume, Frame.of(spacing, origin, affine) if has_frame else _OF_INDICES)
    is_plain = not isinstance(values, Array) and (isinstance(values, np.ndarray) or lazy.is_lazy(values))
    data = values if is_plain else place(values, device, f"{WHAT}: volume")[0]  # which might swap all its bytes
    level = finite_number(level, f"{WHAT}: level")
    side = (1.0, -1.0)[option(inside, ("above", "below"), f"{WHAT}: inside")]
    report = reporter(progress, WHAT)
    if isinstance(data, Array):
        check_volume(data)
        most = _capacities(max_triangles, max_vertices, data)
        if closed:
            raise ArgumentError(
                f"{WHAT}: closed needs the volume on the host; on a device, give it a border that is outside"
            )
        cubes = Cubes(data, level, side, frame, data.device, report)
        if most:
            return cubes.into_buffers(most)
        refuse_if_recording(data.device, "count a surface's triangles (give marching_cubes max_triangles)")
        return joined([part for _, part in cubes.parts(range(len(data)), numbered_on=True)])

    most = _capacities(max_triangles, max_vertices, None)
    marcher = HostMarcher.of(data, level, side, frame, closed)
    parts: dict[int, Mesh] = {}
    if lazy.is_lazy(data):
        marcher.run_lazily(device, parts.__setitem__)
    else:
        marcher.run(device, parts.__setitem__, report)
    mesh = renumbered([parts.pop(first) for first in sorted(parts)])
    if most and (len(mesh.vertices) > most[0] or len(mesh.faces) > most[1]):
        raise overflow_error(len(mesh.vertices), len(mesh.faces), most)
    return mesh


def _framed(volume: Any, frame: Frame) -> tuple[Any, Frame]:
    if not isinstance(volume, (Grid, Volume)):
        return volume, frame
    if frame != _OF_INDICES:
        raise ArgumentError(f"{WHAT}: the volume has its own spacing and origin; to give others, pass its .values")
    if isinstance(volume, Grid):
        return volume.values, Frame.of(volume.spacing, volume.origin, None)
    return volume.values, Frame.of(1, 0, volume.affine)


def _capacities(triangles: Any, vertices: Any, resident: Array | None) -> tuple[int, int] | None:
    """The most vertices and triangles. A volume on a device has no more room made than it can fill."""
    if triangles is None:
        if vertices is not None:
            raise ArgumentError(f"{WHAT}: max_vertices goes with max_triangles, which was not given")
        return None
    points: Any = math.inf if resident is None else resident.size
    room = MOST_ROWS if resident is None else largest_binding(resident.device) // ROW_BYTES
    triangles = min(whole_number(triangles, 0, MOST_ROWS, f"{WHAT}: max_triangles"), 5 * points)
    if vertices is None:
        return min(3 * triangles, 3 * points, room), triangles
    return whole_number(vertices, 0, MOST_ROWS, f"{WHAT}: max_vertices"), triangles
