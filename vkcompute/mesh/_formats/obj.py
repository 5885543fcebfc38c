"""Wavefront OBJ. Its vertices are read as points, and meshes are written."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute import _files
from vkcompute._tables import rows
from vkcompute.errors import FormatError
from vkcompute.mesh._formats.cloud import Cloud, cloud_of
from vkcompute.mesh._formats.surface import Surface

_VECTOR = rows.Layout((1, 2, 3))


def read(path: Path) -> Cloud:
    text = _files.read_text(path, errors="replace")  # names and comments come in any encoding
    text = re.sub(r"\\\r?\n", " ", re.sub("#.*", "", text.replace("\r", "\n") if "\n" not in text else text))
    vectors: dict[str, list[np.ndarray]] = {"v": [], "vn": []}
    corners, has_normals = [np.empty((0, 2), np.int64)], "vn" in text
    for numbers, block in rows.blocks(text):
        lines = np.array(list(map(str.lstrip, block)), object)
        counts = []
        for keyword, parts in vectors.items():
            found = starting(lines, keyword)
            counts.append(sum(map(len, parts)) + np.cumsum(found))
            parts.append(_VECTOR.read(numbers[found], lines[found].tolist(), path))
        if has_normals:
            faces = starting(lines, "f")
            corners.append(_corners(lines[faces].tolist(), np.column_stack(counts)[faces], path))
    if not sum(map(len, vectors["v"])):
        raise FormatError(f"{path}: has no points; expected lines such as 'v 1.0 2.0 3.0'")
    points, normals = map(np.vstack, vectors.values())
    return cloud_of(points, _owned(normals, len(points), np.vstack(corners), path))


def starting(lines: np.ndarray, keyword: str) -> np.ndarray:
    return np.isin(lines.astype(f"U{len(keyword) + 1}"), [keyword, f"{keyword} ", f"{keyword}\t"])


def _corners(faces: list[str], counts: np.ndarray, path: Path) -> np.ndarray:
    """The vertex and the normal, from 0, of each corner that has both. `counts` of each come before each face."""
    text = " ".join(faces).replace("//", "/0/")
    words = text.split()
    is_keyword = np.array(words, "U1") == "f"
    is_full = np.fromiter(map(str.count, words, "/" * len(words)), int, len(words)) == 2
    try:
        indices = rows.Layout((0, 2), 3, "/").parse(np.array(words, object)[is_full].tolist())
    except ValueError:
        raise FormatError(f"{path}: a face's corner is not of the form 1/2/3 or 1//3; is the file cut short?") from None
    before = counts[np.cumsum(is_keyword)[is_full] - 1]
    return np.nan_to_num(np.where(indices < 0, indices + before, indices - 1), nan=-1).clip(-1, 2**62).astype(np.int64)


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
