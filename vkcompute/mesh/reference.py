"""The mesh functions again, in float64 NumPy and SciPy, and the measures by which a surface is judged."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vkcompute.mesh._types import Mesh

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
TRIANGLES = np.loadtxt(Path(__file__).with_name("reference_triangles.txt"), np.int8).reshape(256, 5, 3)
_MARGIN = 2.0**-11  # of an edge, between a vertex and a sample


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def marching_cubes(volume: np.ndarray, level: float) -> Mesh:
    """In the volume's indices, with each vertex just where the level is crossed."""
    shape = np.array(volume.shape)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    inside, missing = (volume > np.float32(level)).view(np.uint8), np.isnan(volume)
    patterns, skipped = np.zeros(volume.shape, np.uint8), np.zeros(shape - 1, bool)
    cells = patterns[:-1, :-1, :-1]
    for number, corner in enumerate(CORNERS):
        window = tuple(map(slice, corner, corner + shape - 1))
        cells |= inside[window] << number
        skipped |= missing[window]
    cells[skipped] = 0
    active = np.flatnonzero(patterns + np.uint8(1) > 1)
    sides = TRIANGLES[patterns.ravel()[active]]
    cell, triangle = np.nonzero(sides[:, :, 0] >= 0)
    sides = sides[cell, triangle]
    edges, faces = np.unique(
        3 * (active[cell, None] + (CORNERS @ strides)[sides >> 2]) + (sides & 3), return_inverse=True
    )

    start, along = np.column_stack(np.unravel_index(edges // 3, volume.shape)), np.eye(3, dtype=int)[edges % 3]
    here, there = (volume[tuple(at.T)].astype(np.float64) for at in (start, start + along))
    t = ((level - here) / (there - here))[:, None]
    within = t.clip(_MARGIN, 1 - _MARGIN)  # it matters where the gradient at a sample vanishes
    slope = (1 - within) * _gradient(volume, start, here) + within * _gradient(volume, start + along, there)
    slope = np.where(slope.any(axis=1, keepdims=True), slope, along * (there - here)[:, None])
    return Mesh(start + t * along, faces.reshape(-1, 3).astype(np.int32), unit(-slope), int(skipped.sum()))


def _gradient(volume: np.ndarray, at: np.ndarray, here: np.ndarray) -> np.ndarray:
    """The mean of the differences to both sides, where they exist."""
    slopes, flat, strides = np.zeros(at.shape), volume.ravel(), [volume[0].size, volume.shape[2], 1]
    index = at @ strides
    for axis, size in enumerate(volume.shape):
        sides = np.zeros(len(at))
        for step in (-1, 1):
            beside = flat.take(index + step * strides[axis], mode="clip")
            exists = (at[:, axis] != (0 if step < 0 else size - 1)) & ~np.isnan(beside)
            slopes[:, axis] += np.where(exists, step * (beside - here), 0)
            sides += exists
        slopes[:, axis] /= np.maximum(sides, 1)
    return slopes


def crossings(volume: np.ndarray, level: float) -> int:
    """How many vertices a surface has."""
    return sum(int(np.count_nonzero(np.diff(volume < level, axis=axis))) for axis in range(3))


def distances(points: np.ndarray, places: np.ndarray, most: float) -> np.ndarray:
    from scipy.spatial import KDTree

    return np.minimum(KDTree(points, balanced_tree=False).query(places, distance_upper_bound=most, workers=-1)[0], most)


def vertex_normals(vertices: np.ndarray, faces: np.ndarray, weight: str = "area") -> np.ndarray:
    corners, sums = vertices.astype(np.float64)[faces], np.zeros(vertices.shape)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    for corner in range(3):
        weighted = normals
        if weight == "angle":
            a, b = (unit(corners[:, (corner + step) % 3] - corners[:, corner]) for step in (1, 2))
            weighted = unit(normals) * np.arccos((a * b).sum(axis=1, keepdims=True).clip(-1, 1))
        sums += np.column_stack([np.bincount(faces[:, corner], part, len(vertices)) for part in weighted.T])
    return unit(sums)


def is_balanced(faces: np.ndarray) -> bool:
    """Whether each edge is run along as often one way as the other, by a checksum that is quick on a large mesh."""
    starts = faces.astype(np.uint32) + np.uint32(1)
    ends = starts[:, [1, 2, 0]]
    return not (starts * ends * (starts - ends)).sum(dtype=np.uint32)


class Measures(NamedTuple):
    is_closed: bool  # each edge has exactly two faces, which run along it in opposite directions
    parts: int
    euler: int
    area: float
    smallest_area: float
    volume: float  # positive if the faces wind outwards


def measures(mesh: Mesh) -> Measures:
    from scipy.sparse import coo_array, csgraph

    vertices, faces = np.asarray(mesh.vertices, np.float64), np.asarray(mesh.faces, np.int64)
    starts, ends, count = faces.ravel(), faces[:, [1, 2, 0]].ravel(), len(vertices)
    forwards, backwards = np.sort(starts * count + ends), np.sort(ends * count + starts)
    edges = len(np.union1d(forwards, backwards)) // 2
    a, b, c = (vertices - vertices.mean(axis=0))[faces.T]
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1) / 2
    return Measures(
        bool(np.array_equal(forwards, backwards) and np.diff(forwards).all()),
        csgraph.connected_components(coo_array((np.ones(len(starts)), (starts, ends)), (count, count)))[0],
        count - edges + len(faces),
        float(areas.sum()),
        float(areas.min()),
        float((normals * a).sum() / 6),
    )
