"""The passes of marching cubes over one slab of a volume."""

from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.operations.shipped import kernel
from vkcompute.primitives._scale import LARGEST_FLOAT, SMALLEST_NORMAL
from vkcompute.primitives._scan import running_sum
from vkcompute.runtime.array import Array

FORMATS = tuple(map(np.dtype, ("f4", "u4", "i4", "f2", "u2", "i2", "u1")))  # numbered as in shaders/mesh/samples.glsl
MOST_POINTS = 1 << 28  # of a slab, so that its vertices and triangles together are counted in 32 bits
TALLY_WORDS = 8
_GROUP, _GROUP_POINTS = 256, 8192


class Surface(NamedTuple):
    """What all slabs share."""

    level: float
    side: float  # 1 if inside is above the level, else -1
    is_mirrored: bool
    frame: Array
    table: Array

    @property
    def rounded_level(self) -> np.float32:
        return _narrowed(self.level)

    @property
    def magnified_level(self) -> np.float32:
        """Times 2**100, for shaders/mesh/cubes_vertices.comp."""
        return _narrowed(self.level * 2.0**100)

    @property
    def sides(self) -> dict[str, Any]:
        """What shaders/mesh/cubes_signs.comp tells the inside by."""
        level, threshold = self.rounded_level, self.rounded_level
        if 0 < abs(self.level) < SMALLEST_NORMAL:
            level = np.copysign(np.float32(SMALLEST_NORMAL), level)  # no integer or float16 lies between the two
            if self.side * float(threshold) > self.side * self.level:  # rounding would move samples out
                threshold = np.nextafter(threshold, np.float32(-self.side))
        # -0 and 0 are neighbours as ordered uints, and both are outside a level of 0.
        edge = _ordered(threshold if threshold else np.float32(0.0 * self.side))
        first, last = (edge + 1, _ordered(np.inf)) if self.side > 0 else (_ordered(-np.inf), edge - 1)
        return {"level": level, "side": self.side, "first_inside": first, "inside_count": last - first + 1}


def _narrowed(number: float) -> np.float32:
    return np.float32(min(max(number, -LARGEST_FLOAT), LARGEST_FLOAT))


def _ordered(number: Any) -> int:
    """As `to_ordered` in shaders/common/floats.glsl."""
    bits = int(np.float32(number).view(np.uint32))
    return bits ^ (0xFFFFFFFF if bits >> 31 else 0x80000000)


class Slab:
    """Making one counts its vertices and triangles into `tally`, against the capacities; `emit` then writes them.

    `samples` holds the planes of `reach`: those of `core` and, where the volume has them, one before and two after.
    """

    def __init__(
        self, samples: Array, core: range, reach: range, surface: Surface, tally: Array, most: tuple[int, int]
    ) -> None:
        device, (_, rows, columns), points = samples.device, samples.shape, samples.size
        self._volume, self._surface, self._tally, self._first_plane = samples.words(), surface, tally, reach.start
        self._format = FORMATS.index(samples.dtype)
        self._shape = {"rows": rows, "columns": columns, "points": points}
        self._first, end = ((plane - reach.start) * rows * columns for plane in (core.start, core.stop))
        groups = ceil_div(points, _GROUP_POINTS)
        self._invocations = groups * _GROUP

        self._signs = device.empty(ceil_div(points, 32) * (2 if samples.dtype.kind == "f" else 1), np.uint32)
        kernel(device, "mesh/cubes_signs", FORMAT=self._format)(
            self._invocations, self._volume, self._signs, tally, points=points, **surface.sides
        )
        self._edges, counts = device.empty((self._invocations, 4), np.uint32), device.empty(1 + 2 * groups, np.uint32)
        kernel(device, "mesh/cubes_count")(
            self._invocations,
            self._signs,
            surface.table,
            self._edges,
            counts,
            tally,
            first=self._first,
            end=end,
            **self._shape,
        )
        self._ends = running_sum(counts)
        kernel(device, "mesh/cubes_tally")(
            1,
            self._edges,
            self._ends,
            tally,
            points=points,
            end=end,
            groups=groups,
            most_vertices=most[0],
            most_triangles=most[1],
        )

    def emit(self, vertices: Array, faces: Array, normals: Array, earlier_vertices: int = 0) -> None:
        device, surface, numbering = vertices.device, self._surface, (self._edges, self._ends, self._tally)
        kernel(device, "mesh/cubes_vertices", FORMAT=self._format)(
            self._invocations,
            self._volume,
            *numbering,
            surface.frame,
            vertices,
            normals,
            first_plane=self._first_plane,
            most_vertices=len(vertices),
            level=surface.rounded_level,
            magnified_level=surface.magnified_level,
            side=surface.side,
            **self._shape,
        )
        kernel(device, "mesh/cubes_faces")(
            self._invocations,
            self._signs,
            surface.table,
            *numbering,
            faces,
            first=self._first,
            most_triangles=len(faces),
            earlier_vertices=earlier_vertices,
            is_mirrored=int(surface.is_mirrored),
            **self._shape,
        )
