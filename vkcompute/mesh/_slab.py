"""The passes of marching cubes over one slab of a volume."""

from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.mesh import _table
from vkcompute.operations import ChosenForm, Tunable, largest_binding, operation
from vkcompute.primitives.sums import running_sum
from vkcompute.runtime import Array, Device, Varying

FORMATS = tuple(map(np.dtype, ("f4", "u4", "i4", "f2", "u2", "i2", "u1")))  # numbered as in shaders/mesh/samples.glsl
MOST_POINTS = 1 << 28  # of a slab, so that its vertices and triangles together are counted in 32 bits
TALLY_WORDS = 8
ROW_BYTES = 12
MOST_ROWS = 2**31 - 1  # since faces are int32


def most_rows_on(device: Device) -> int:
    """The vertices or triangles that one slab may give."""
    return min(largest_binding(device), device.limits.memory_bytes // 8) // ROW_BYTES


class Tables(NamedTuple):
    """What all slabs share."""

    surface: Array
    triangles: Array

    @classmethod
    def of(cls, device: Device, surface: np.ndarray | Varying) -> "Tables":
        return cls(device.array(surface), device.array(_table.packed()))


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
def count_slab(form: ChosenForm, slab: Slab, tables: Tables, most_vertices: int, most_triangles: int) -> Numbering:
    """Count a slab's vertices and triangles into its tally, against the capacities."""
    device, points, dtype = form.device, slab.samples.size, slab.samples.dtype
    volume, signs = slab.samples.words(), device.empty(slab.words * (2 if dtype.kind == "f" else 1), np.uint32)
    classify = form.kernel("mesh/cubes_signs", FORMAT=FORMATS.index(dtype))
    classify(slab.words, volume, signs, slab.tally, tables.surface, points=points)

    count, first, end = form.kernel(), slab.first_point(slab.core.start), slab.first_point(slab.core.stop)
    groups = ceil_div(slab.words, group_size := count.shader.group_size[0])
    edges, counts = device.empty((groups * group_size, 4), np.uint32), device.empty(1 + 2 * groups, np.uint32)
    count(slab.words, signs, tables.triangles, edges, counts, slab.tally, first=first, end=end, **slab.sizes)
    ends, most = running_sum(counts), {"most_vertices": most_vertices, "most_triangles": most_triangles}
    form.kernel("mesh/cubes_tally")(1, edges, ends, slab.tally, points=points, end=end, groups=groups, **most)
    return volume, signs, edges, ends


@operation("mesh/cubes_vertices")
def emit_slab(
    form: ChosenForm, slab: Slab, tables: Tables, numbering: Numbering, outputs: tuple[Array, ...], earlier: int
) -> None:
    """Write what `count_slab` counted into the vertices, faces and normals."""
    (volume, signs, edges, ends), (vertices, faces, normals) = numbering, outputs
    buffers = volume, edges, ends, slab.tally, tables.surface, vertices, normals
    where = slab.sizes | {"first_plane": slab.reach.start, "most_vertices": len(vertices)}
    form.kernel(FORMAT=FORMATS.index(slab.samples.dtype))(slab.words, *buffers, **where)

    buffers = signs, tables.triangles, edges, ends, slab.tally, tables.surface, faces
    where = slab.sizes | {"first": slab.first_point(slab.core.start), "most_triangles": len(faces)}
    form.kernel("mesh/cubes_faces")(slab.words, *buffers, earlier_vertices=earlier, **where)


def mesh_arrays(device: Device, vertices: int, triangles: int) -> tuple[Array, Array, Array]:
    empty = device.empty
    return empty((vertices, 3), np.float32), empty((triangles, 3), np.int32), empty((vertices, 3), np.float32)


def as_samples(volume: Array) -> Array:
    return volume.view(np.uint8) if volume.dtype == bool else volume


# Where waiting for the counts costs next to nothing, a wrong guess at them could only waste work.
@operation(
    "mesh/cubes",
    GUESSES=Tunable(
        True, on_cpu=False, choices=(False, True), timed_by=("mesh/marching-cubes-128", "mesh/marching-cubes-512")
    ),
)
def march(
    form: ChosenForm, volume: Array, surface: Varying, most: tuple[int, ...], clears_faces: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The vertices, faces and normals of a volume that is one slab, and its counts. `most` is as in `count_slab`."""
    device, planes = form.device, range(len(volume))
    tables, slab = Tables.of(device, surface), Slab(as_samples(volume), planes, planes, device.zeros(TALLY_WORDS, "u4"))
    outputs = mesh_arrays(device, *most)
    if clears_faces:
        outputs[1].fill(-1)
    numbering = count_slab(slab, tables, *most)
    if any(most):
        emit_slab(slab, tables, numbering, outputs, 0)
    return *outputs, slab.tally[:4]
