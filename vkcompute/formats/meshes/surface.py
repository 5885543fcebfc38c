"""A mesh as the writers take it."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from vkcompute.base.arguments import check_memory
from vkcompute.base.host_memory import forget_pages
from vkcompute.errors import ArgumentError
from vkcompute.formats.tables import rows

_TOLERANCE = 1e-6  # of the longest side
_BLOCKS_IN_MEMORY = 128  # after which a map's pages are given back


class Part(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray  # they number these vertices from 0, and go on into those of the next part
    normals: Any  # or None


class Surface:
    """Parts in their order, which may be maps of a file. They are read a block at a time."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.vertices = sum(len(each.vertices) for each in parts)
        self.triangles = sum(len(each.faces) for each in parts)
        self.dtype, self.has_normals = parts[0].vertices.dtype, parts[0].normals is not None

    @classmethod
    def of(cls, vertices: object, faces: object, normals: object) -> Self:
        """From a caller's arrays, which are checked."""
        points, corners = _triples(vertices, "vertices", "iuf"), _triples(faces, "faces", "iu")
        vectors = None if normals is None else _triples(normals, "normals", "iuf").astype("f4", copy=False)
        if vectors is not None and len(vectors) != len(points):
            raise ArgumentError(f"write_mesh: expected a normal for each of {len(points)} vertices, got {len(vectors)}")
        if corners.size and not 0 <= (low := corners.min()) <= corners.max() < len(points):
            raise ArgumentError(f"write_mesh: faces: expected 0 to {len(points) - 1}, got {low} to {corners.max()}")
        if not np.isfinite(points).all():
            raise ArgumentError("write_mesh: vertices: expected finite numbers, got NaN or infinity")
        precision = "f4" if points.dtype == np.float32 else "f8"
        return cls([Part(points.astype(precision, copy=False), corners.astype("i4", copy=False), vectors)])

    def points(self) -> Iterator[tuple[np.ndarray, Any]]:
        """Vertices, and their normals or None."""
        for part in self._parts:
            for block in _blocks(part.vertices):
                yield part.vertices[block], part.normals[block] if self.has_normals else None

    def faces(self) -> Iterator[np.ndarray]:
        """In the numbers of the whole."""
        earlier = 0
        for part in self._parts:
            for block in _blocks(part.faces):
                yield part.faces[block] + earlier
            earlier += len(part.vertices)

    def facets(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Faces, after the vertices that they number."""
        for number, (vertices, faces, _) in enumerate(self._parts, 1):
            if (borrowed := faces.max(initial=-1) + 1 - len(vertices)) > 0:
                vertices = np.concatenate([vertices, self._parts[number].vertices[:borrowed]])
            for block in _blocks(faces):
                yield vertices, faces[block]

    def bare(self) -> tuple[np.ndarray, np.ndarray]:
        """The vertices and the faces, in memory."""
        nbytes = 3 * self.dtype.itemsize * self.vertices + 12 * self.triangles
        check_memory(2 * nbytes, f"a mesh of {self.triangles:,} triangles", "make a coarser one")
        vertices = np.concatenate([part.vertices for part in self._parts])
        return vertices, np.concatenate([np.empty((0, 3), np.int32), *self.faces()])

    @functools.cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest corner, in float64."""
        axes = (np.ascontiguousarray(vertices.T) for vertices, _ in self.points())
        ends = np.array([(each.min(axis=1), each.max(axis=1)) for each in axes], np.float64)
        return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])

    @functools.cached_property
    def fits_float32(self) -> bool:
        """False where the mesh lies so far from the origin, for its size, that rounding would show."""
        if self.dtype == np.float32 or not self.vertices:
            return True
        with np.errstate(over="ignore"):
            most = _TOLERANCE * np.ptp(self.bounds, axis=0).max()
            return all(np.abs(vertices.astype(np.float32) - vertices).max() <= most for vertices, _ in self.points())


def _blocks(array: np.ndarray) -> Iterator[slice]:
    for number, block in enumerate(rows.slices(len(array))):
        if not number % _BLOCKS_IN_MEMORY:
            forget_pages(array)
        yield block


def _triples(given: object, name: str, kinds: str) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise ArgumentError(f"write_mesh: {name}: expected (N, 3) numbers, got rows of several lengths") from None
    if array.shape[1:] != (3,) or array.dtype.kind not in kinds:
        expected = "numbers" if "f" in kinds else "integers"
        raise ArgumentError(f"write_mesh: {name}: expected (N, 3) {expected}, got {array.shape} of {array.dtype}")
    return array
