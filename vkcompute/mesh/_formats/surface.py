"""A mesh as the writers take it."""

from typing import NamedTuple, Self

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._types import Mesh

_TOLERANCE = 1e-6  # of the longest side


class Surface(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray | None

    @classmethod
    def of(cls, mesh: Mesh) -> Self:
        if not isinstance(mesh, Mesh):
            raise ArgumentTypeError(f"write_mesh: expected a Mesh, got {type(mesh).__name__}")
        vertices, faces = _triples(mesh.vertices, "vertices", "iuf"), _triples(mesh.faces, "faces", "iu")
        normals = None if mesh.normals is None else _triples(mesh.normals, "normals", "iuf").astype("f4", copy=False)
        if normals is not None and len(normals) != len(vertices):
            raise ArgumentError(
                f"write_mesh: expected a normal for each of {len(vertices)} vertices, got {len(normals)}"
            )
        if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
            raise ArgumentError(
                f"write_mesh: faces: expected 0 to {len(vertices) - 1}, got {faces.min()} to {faces.max()}"
            )
        if not np.isfinite(vertices).all():
            raise ArgumentError("write_mesh: vertices: expected finite numbers, got NaN or infinity")
        precision = "f4" if vertices.dtype == np.float32 else "f8"
        return cls(vertices.astype(precision, copy=False), faces.astype("i4", copy=False), normals)


def _triples(given: object, name: str, kinds: str) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise ArgumentError(f"write_mesh: {name}: expected (N, 3) numbers, got rows of several lengths") from None
    if array.shape[1:] != (3,) or array.dtype.kind not in kinds:
        expected = "numbers" if "f" in kinds else "integers"
        raise ArgumentError(f"write_mesh: {name}: expected (N, 3) {expected}, got {array.shape} of {array.dtype}")
    return array


def fits_float32(vertices: np.ndarray) -> bool:
    """False where the mesh lies so far from the origin, for its size, that rounding would show."""
    if vertices.dtype == np.float32 or not len(vertices):
        return True
    with np.errstate(over="ignore"):
        return bool(np.abs(vertices.astype(np.float32) - vertices).max() <= _TOLERANCE * np.ptp(vertices, axis=0).max())


def unit(vectors: np.ndarray) -> np.ndarray:
    """A vector with no direction becomes +z, since STL and glTF have no way to leave a normal out."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    upward = np.tile(np.array([0, 0, 1], vectors.dtype), (len(vectors), 1))
    return np.divide(vectors, lengths, out=upward, where=(lengths > 0) & (lengths < np.inf))
