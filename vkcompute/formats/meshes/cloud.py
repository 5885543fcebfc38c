"""Points as a file gives them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vkcompute.errors import FormatError


@dataclass(frozen=True, eq=False)
class Cloud:
    """`points` is (N, 3) float64, and may hold NaN. `normals` is (N, 3) float32, or None if the file has none."""

    points: np.ndarray
    normals: np.ndarray | None = None
    notes: tuple[str, ...] = ()  # what is doubtful about the file, such as lines that were left out


def cloud_of(points: np.ndarray, normals: np.ndarray | None, notes: tuple[str, ...] = ()) -> Cloud:
    with np.errstate(over="ignore", invalid="ignore"):
        return Cloud(np.ascontiguousarray(points, np.float64), real_normals(normals), notes)


def real_normals(normals: np.ndarray | None) -> np.ndarray | None:
    """Normals that are all zero or missing are a writer's filling, and count as none."""
    is_real = normals is not None and normals.shape[1] == 3 and (np.abs(normals) > 0).any()
    return np.ascontiguousarray(normals, np.float32) if is_real else None


def are_unit(vectors: np.ndarray) -> bool:
    """Whether unnamed columns are normals, and not colours. Up to half may be zero or missing."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    given = lengths[lengths > 0]
    return vectors.shape[1] == 3 and 2 * len(given) >= len(lengths) and bool((np.abs(given - 1) < 0.02).all())


def from_array(array: np.ndarray, path: Path) -> Cloud:
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "iuf":
        raise FormatError(f"{path}: expected (N, 3) real numbers, got {array.shape} of {array.dtype}")
    if array.shape[0] == 3 < array.shape[1]:
        raise FormatError(f"{path}: expected a point in each row, got shape {array.shape}; save its transpose")
    return cloud_of(array[:, :3], array[:, 3:6] if are_unit(array[:, 3:6].astype(np.float64)) else None)
