"""The passes of marching cubes over one slab of a volume. They run unplanned, since levels and counts seldom recur."""

from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.mesh import _table
from vkcompute.mesh.frame import Frame
from vkcompute.operations import ChosenForm, operation
from vkcompute.primitives.scale import LARGEST_FLOAT, SMALLEST_NORMAL
from vkcompute.primitives.sums import running_sum
from vkcompute.runtime import Array, Device

FORMATS = tuple(map(np.dtype, ("f4", "u4", "i4", "f2", "u2", "i2", "u1")))  # numbered as in shaders/mesh/samples.glsl
MOST_POINTS = 1 << 28  # of a slab, so that its vertices and triangles together are counted in 32 bits
TALLY_WORDS = 8
_MAGNIFIED = 2.0**100  # as in shaders/mesh/cubes_vertices.comp


class Surface(NamedTuple):
    """What all slabs share."""

    level: float
    side: float  # 1 if inside is above the level, else -1
    is_mirrored: bool
    frame: Array
    table: Array

    @property
    def sides(self) -> dict[str, Any]:
        """What shaders/mesh/cubes_signs.comp tells the inside by."""
        level = threshold = _narrowed(self.level)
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


def _ordered(number: float | np.floating) -> int:
    """As `to_ordered` in shaders/common/floats.glsl."""
    bits = int(np.float32(number).view(np.uint32))
    return bits ^ (0xFFFFFFFF if bits >> 31 else 0x80000000)


@operation("mesh/cubes_tables")
def tables(form: ChosenForm, device: Device, frame: Frame, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """A surface's frame and table. It launches nothing, but as an operation it checks and packs a frame only once."""
    return device.array(frame.packed(shape)), device.array(_table.packed())


class Slab(NamedTuple):
    """`samples` holds the planes of `reach`: those of `core` and, if the volume has them, one before and two after."""

    samples: Array
    core: range
    reach: range
    tally: Array  # see shaders/mesh/cubes.glsl

    @property
    def words(self) -> int:
        """Of a bit for each point. The passes have an invocation for each."""
        return ceil_div(self.samples.size, 32)

    @property
    def sizes(self) -> dict[str, int]:
        return {"rows": self.samples.shape[1], "columns": self.samples.shape[2], "points": self.samples.size}

    def first_point(self, plane: int) -> int:
        return (plane - self.reach.start) * self.samples.size // len(self.samples)


Numbering = tuple[Array, Array, Array, Array]  # the shaders' volume, signs, edges and ends


@operation("mesh/cubes_count")
def count_slab(form: ChosenForm, slab: Slab, surface: Surface, most_vertices: int, most_triangles: int) -> Numbering:
    """Count a slab's vertices and triangles into its tally, against the capacities."""
    device, points, dtype = form.device, slab.samples.size, slab.samples.dtype
    volume, signs = slab.samples.words(), device.empty(slab.words * (2 if dtype.kind == "f" else 1), np.uint32)
    classify = form.kernel("mesh/cubes_signs", FORMAT=FORMATS.index(dtype))
    classify(slab.words, volume, signs, slab.tally, points=points, **surface.sides)

    count, first, end = form.kernel(), slab.first_point(slab.core.start), slab.first_point(slab.core.stop)
    groups = ceil_div(slab.words, group_size := count.shader.group_size[0])
    edges, counts = device.empty((groups * group_size, 4), np.uint32), device.empty(1 + 2 * groups, np.uint32)
    count(slab.words, signs, surface.table, edges, counts, slab.tally, first=first, end=end, **slab.sizes)
    ends, most = running_sum(counts), {"most_vertices": most_vertices, "most_triangles": most_triangles}
    form.kernel("mesh/cubes_tally")(1, edges, ends, slab.tally, points=points, end=end, groups=groups, **most)
    return volume, signs, edges, ends


@operation("mesh/cubes_vertices")
def emit_slab(
    form: ChosenForm, slab: Slab, surface: Surface, numbering: Numbering, outputs: tuple[Array, ...], earlier: int
) -> None:
    """Write what `count_slab` counted into the vertices, faces and normals."""
    (volume, signs, edges, ends), (vertices, faces, normals) = numbering, outputs
    buffers = volume, edges, ends, slab.tally, surface.frame, vertices, normals
    levels = {"level": _narrowed(surface.level), "magnified_level": _narrowed(surface.level * _MAGNIFIED)}
    where = slab.sizes | {"first_plane": slab.reach.start, "most_vertices": len(vertices)}
    form.kernel(FORMAT=FORMATS.index(slab.samples.dtype))(slab.words, *buffers, side=surface.side, **levels, **where)

    where = slab.sizes | {"first": slab.first_point(slab.core.start), "most_triangles": len(faces)}
    where |= {"earlier_vertices": earlier, "is_mirrored": int(surface.is_mirrored)}
    form.kernel("mesh/cubes_faces")(slab.words, signs, surface.table, edges, ends, slab.tally, faces, **where)
