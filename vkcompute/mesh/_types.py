"""What the mesh functions give."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.errors import ArgumentError
from vkcompute.runtime import Array

Triple = tuple[float, float, float]
Data = TypeVar("Data", bound=np.ndarray | Array)  # on the host or a device


class OpenScanWarning(UserWarning):
    """The points do not enclose an object, so much of the closed surface through them is made up."""


class LeftOutWarning(UserWarning):
    """A patch of the points, or a small part that they lie on, is missing from the surface."""


@dataclass(frozen=True, eq=False)
class Mesh(Generic[Data]):
    """Triangles that share their vertices. The arrays are NumPy's or on a device, as the input was."""

    vertices: Data  # (N, 3) float32, or float64 where that would lose precision
    faces: Data  # (M, 3) int32, anticlockwise seen from outside
    normals: Data | None = None  # (N, 3) float32, of unit length and pointing outwards
    skipped_cells: int = 0  # cells of the volume with a NaN at a corner
    dropped_points: int = 0  # points of the cloud that were not finite
    dropped_parts: int = 0  # small parts that `reconstruct` left out
    point_distances: Data | None = None  # from `reconstruct`: of each given point from the surface, or NaN


def overflow_error(vertices: int, triangles: int, most: tuple[int, int]) -> ArgumentError:
    return ArgumentError(
        f"marching_cubes: the surface has {triangles:,} triangles and {vertices:,} vertices, and "
        f"max_triangles and max_vertices leave room for {most[1]:,} and {most[0]:,}"
    )


@dataclass(frozen=True, eq=False)
class MeshBuffers:
    """A mesh at the start of arrays of a fixed capacity, with its counts still on the device as uint32 scalars."""

    vertices: Array
    faces: Array
    normals: Array
    _tally: Array

    @property
    def vertex_count(self) -> Array:
        return self._tally[0]

    @property
    def triangle_count(self) -> Array:
        """The triangles of the whole surface, even where they are more than `faces` holds."""
        return self._tally[1]

    @property
    def overflow(self) -> Array:
        """1 if the surface did not fit, else 0."""
        return self._tally[2]

    @property
    def skipped_cells(self) -> Array:
        return self._tally[3]

    def mesh(self) -> Mesh[Array]:
        """Views of the parts that were filled. This waits for the device, and raises if the surface did not fit."""
        vertices, triangles, overflow, skipped = self._tally.numpy().tolist()
        if overflow:
            raise overflow_error(vertices, triangles, (len(self.vertices), len(self.faces)))
        return Mesh(self.vertices[:vertices], self.faces[:triangles], self.normals[:vertices], skipped)


@dataclass(frozen=True, eq=False)
class Grid(Generic[Data]):
    """Values on a regular grid: `values[i, j, k]` belongs to the point `origin + (i, j, k) * spacing`."""

    values: Data
    spacing: Triple
    origin: Triple
    dropped_points: int = 0  # points of the cloud that were not finite

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)
