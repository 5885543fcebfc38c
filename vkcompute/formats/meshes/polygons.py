"""Cutting polygons into triangles."""

import numpy as np

from vkcompute.errors import ArgumentError

_MOST_CLIPPED = 4096  # corners of a concave polygon, since the work grows with their square


def spans(starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """The runs of `lengths` numbers from each start, one after the other."""
    return np.repeat(starts - step * (np.cumsum(lengths) - lengths), lengths) + step * np.arange(lengths.sum())


def strip(corners: np.ndarray) -> np.ndarray:
    """The triangles of strips, which -1 parts. Every other one is turned round, so that all face the same way."""
    at = np.arange(max(len(corners) - 2, 0))
    odd = (at - np.maximum.accumulate(np.where(corners[at] == -1, at + 1, 0))) % 2
    triangles = corners[np.column_stack([at, at + 1 + odd, at + 2 - odd])]
    return triangles[((triangles != -1) & (triangles != triangles[:, [1, 2, 0]])).all(axis=1)]


def triangulate(points: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles as places in `corners`, which lists each polygon's points in turn, and the polygon of each."""
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    owners = np.repeat(np.arange(len(sizes)), counts)
    second = spans(starts + 1, counts)
    triangles = np.column_stack([starts[owners], second, second + 1])
    if sizes.max(initial=0) <= 3:
        return triangles, owners
    with np.errstate(all="ignore"):
        a, b, c = (points[corners[column]] for column in triangles.T)
        areas = np.cross(b - a, c - a)
        normals = np.column_stack([np.bincount(owners, column, len(sizes)) for column in areas.T])
        folded = np.unique(owners[np.einsum("ij,ij->i", areas, normals[owners]) < 0])
        firsts = np.cumsum(counts) - counts
        quads = folded[sizes[folded] == 4]
        triangles[firsts[quads, None] + (0, 1)] = starts[quads, None, None] + [(1, 2, 3), (1, 3, 0)]
        for each in folded[sizes[folded] > 4]:
            if sizes[each] > _MOST_CLIPPED:
                raise ArgumentError(f"a concave face has {sizes[each]:,} corners, and the limit is {_MOST_CLIPPED:,}")
            outline = points[corners[starts[each] : starts[each] + sizes[each]]]
            triangles[firsts[each] : firsts[each] + counts[each]] = starts[each] + _ears(outline, normals[each])
    return triangles, owners


def _ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Cuts off one corner after another. Where none is free, the outline crosses itself, and any will do."""
    axis = np.abs(normal).argmax()
    flat = outline[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * outline[:, (axis + 2) % 3]
    left, ears, at, misses = list(range(len(flat))), [], 0, 0
    while len(left) > 2:
        ear = [left[(at + step) % len(left)] for step in (-1, 0, 1)]
        if misses > len(left) or _is_free(flat, *flat[ear]):
            ears.append(ear)
            left.remove(ear[1])
            flat[ear[1]] = np.nan
            misses *= misses > len(left) + 1  # once lost, it stays so
        else:
            misses += 1
        at = (at + 1) % len(left)
    return np.array(ears)


def _is_free(points: np.ndarray, a: complex, b: complex, c: complex) -> bool:
    if (turn := ((c - b) * (b - a).conjugate()).imag) <= 0:
        return turn == 0 and (a == b or b == c)
    for start, end in ((c, a), (a, b), (b, c)):
        points = points[((points - start) * (end - start).conjugate()).imag >= 0]
    return bool(((points == a) | (points == b) | (points == c)).all())
