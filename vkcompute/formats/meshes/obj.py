"""Wavefront OBJ. Its vertices are read as points, and meshes are written."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute.errors import FormatError
from vkcompute.formats.meshes import obj_text
from vkcompute.formats.meshes.cloud import Cloud, cloud_of
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.tables import rows

_VECTOR = rows.Layout((1, 2, 3))


def read(path: Path) -> Cloud:
    text = obj_text.read(path, errors="replace")  # names and comments come in any encoding
    obj_text.check_last_line(text, path)
    vectors: dict[str, list[np.ndarray]] = {"v": [], "vn": []}
    corners = [np.empty((0, 2), np.int64)]
    faces = triangles = 0
    highest = (0, 0)  # the highest vertex that a face refers to, and that face's line
    for numbers, block in rows.blocks(text):
        lines = np.array(list(map(str.lstrip, block)), object)
        counts = []
        for keyword, parts in vectors.items():
            found = obj_text.starting(lines, keyword)
            counts.append(sum(map(len, parts)) + np.cumsum(found))
            parts.append(_VECTOR.read(numbers[found], lines[found].tolist(), path))
        if not (found := obj_text.starting(lines, "f")).any():
            continue
        faces += int(found.sum())
        try:
            indices, sizes = obj_text.read_corners(numbers[found], lines[found], path)
        except FormatError:
            if "vn" in text:
                raise
            continue  # faces that give no normals need not be well written
        triangles += int(np.maximum(sizes - 2, 0).sum())
        at = indices[:, 0].argmax()
        highest = max(highest, (indices[at, 0], numbers[found].repeat(sizes)[at]))
        corners.append(_with_normals(indices, np.column_stack(counts)[found].repeat(sizes, axis=0)))
    if not sum(map(len, vectors["v"])):
        raise FormatError(f"{path}: has no points; expected lines such as 'v 1.0 2.0 3.0'")
    points, normals = map(np.vstack, vectors.values())
    obj_text.check_stated_counts(text, obj_text.Counts(len(points), faces, triangles), path)
    if highest[0] > len(points):
        raise FormatError(
            f"{path}, line {highest[1]}: the face refers to vertex {highest[0]:,}, which the file does not have; "
            "is it cut short?"
        )
    return cloud_of(points, _owned(normals, len(points), np.vstack(corners), path))


def _with_normals(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The vertex and the normal, from 0, of each corner that has both. `counts` of each come before each corner."""
    pairs = indices[:, [0, 2]]
    return np.where(pairs < 0, pairs + counts, pairs - 1)[pairs[:, 1] != 0]


def _owned(normals: np.ndarray, count: int, corners: np.ndarray, path: Path) -> np.ndarray | None:
    """The normal of each vertex: the one that all its faces agree on, or without faces the one in its place."""
    if ((corners < 0) | (corners >= (count, len(normals)))).any():
        raise FormatError(f"{path}: a face refers to a vertex or a normal that the file does not have")
    vertex, normal = corners.T
    if len(normals) == count and (vertex == normal).all():
        return normals
    chosen = np.full(count, -1)
    chosen[vertex] = normal
    other = chosen[vertex] != normal
    agree = np.allclose(normals[chosen[vertex[other]]], normals[normal[other]], atol=1e-3)
    return normals[chosen] if agree and chosen.min() >= 0 else None


def write(surface: Surface, file: BinaryIO) -> None:
    file.write(b"# %d vertices, %d triangles\n" % (surface.vertices, surface.triangles))
    digits = b" %r" if surface.dtype == np.float64 else b" %.9g"  # enough to read back the same number
    for vertices, _ in surface.points():
        file.write(rows.filled(b"v" + digits * 3 + b"\n", vertices))
    for _, normals in surface.points() if surface.has_normals else ():
        file.write(rows.filled(b"vn %.6f %.6f %.6f\n", normals))
    corner, times = (b" %d//%d", 2) if surface.has_normals else (b" %d", 1)
    for faces in surface.faces():
        file.write(rows.filled(b"f" + corner * 3 + b"\n", np.repeat(faces + 1, times, axis=1)))
