"""From what files hold to one model: corners with values of their own, and parts in their places."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.base.arguments import check_indices
from vkcompute.base.floats import near_one
from vkcompute.errors import ArgumentError
from vkcompute.formats.meshes.textures import Material, material

MOST_TRIANGLES = 100_000_000
UP = (0, 0, 1)  # for a normal with no direction, since STL and glTF have no way to leave one out
_CREASE = np.cos(np.radians(50))


@dataclass(eq=False)
class ModelData:
    """Triangles as a file gives them. The fields are those of `vkc.render.Model`."""

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray | None = None
    uvs: np.ndarray | None = None
    colors: np.ndarray | None = None
    alphas: np.ndarray | None = None
    materials: Sequence[Material] = ()
    face_materials: np.ndarray | None = None

    def checked(self) -> "ModelData":
        """For a part of a model, whose faults would be hidden once the parts are joined."""
        count = len(self.vertices)
        for name, width in (("vertices", 3), ("normals", 3), ("uvs", 2), ("colors", 3)):
            if (table := getattr(self, name)) is None:
                continue
            if table.shape[1] != width:
                raise ArgumentError(f"{name}: expected shape (N, {width}), got {table.shape}")
            if len(table) != count:
                raise ArgumentError(f"{name}: expected one for each of {count:,} vertices, got {len(table):,}")
        check_indices(self.faces, count, "faces")
        return self


class NoFacesError(ArgumentError):
    def __init__(self, points: int) -> None:
        advice = f" but {points:,} points; `vkcompute reconstruct` makes a surface of a point cloud" if points else ""
        super().__init__(f"has no faces{advice}")


class Room(NamedTuple):
    """The triangles that a model may have. A reader checks them as soon as it knows how many there are at least."""

    most: int = MOST_TRIANGLES
    limit: str = "the limit"

    def check(self, triangles: int) -> None:
        if triangles > self.most:
            raise ArgumentError(f"has {triangles:,} triangles or more, and {self.limit} is {self.most:,}")


ANY_ROOM = Room()


def color_bytes(colors: np.ndarray) -> np.ndarray:
    """Of sRGB in a file that does not say whether it ends at 1, 255 or 65,535."""
    colors = np.nan_to_num(colors)
    most = colors.max(initial=0)
    return np.rint(colors * (255.0 if most < 2 else 1 if most < 256 else 1 / 257)).clip(0, 255).astype(np.uint8)


def distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and each row's kind, for columns of 32 or 64 bits. Rows are sorted by a hash."""
    bits = [column.view(f"u{column.itemsize}") for column in columns]
    hashes = np.zeros(len(bits[0]), np.uint64)
    for column in bits:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    order = hashes.argsort()
    is_first = np.arange(len(order)) == 0
    for column in bits:
        is_first[1:] |= np.diff(column[order]) != 0
    firsts = np.minimum.reduceat(order, np.flatnonzero(is_first))
    ranks, kinds = np.empty_like(firsts), np.empty_like(order)
    ranks[firsts.argsort()] = np.arange(len(firsts))  # in the file's order, which keeps neighbours near
    kinds[order] = ranks[np.cumsum(is_first) - 1]
    return np.sort(firsts), kinds


def welded(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point once, and the new index of each that was given."""
    firsts, kinds = distinct([column + 0 for column in points.T])  # -0 becomes 0
    return points[firsts], kinds


def _corner_normals(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals, and the one of each corner. Corners share one if they meet at edges that are not creases."""
    from scipy.sparse import coo_matrix, csgraph

    a, b, c = near_one(points)[faces.T]
    with np.errstate(all="ignore"):
        areas = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
        flat = unit(areas)
    starts, ends = faces.reshape(-1).astype(np.int64), np.roll(faces, -1, axis=1).reshape(-1)
    edges = np.minimum(starts, ends) * len(points) + np.maximum(starts, ends)
    order = edges.argsort()
    pairs = np.array([order[:-1], order[1:]])[:, np.diff(edges[order]) == 0]
    is_smooth = np.einsum("ij,ij->i", *flat[pairs // 3]) > _CREASE
    pairs = pairs[:, is_smooth & (starts[pairs[0]] == ends[pairs[1]])]
    links = pairs.reshape(-1), (pairs - pairs % 3 + (pairs + 1) % 3)[::-1].reshape(-1)
    graph = coo_matrix((np.ones(pairs.size, bool), links), (faces.size, faces.size))
    groups = csgraph.connected_components(graph, directed=False)[1]
    return unit(np.column_stack([np.bincount(groups, column.repeat(3)) for column in areas.T])), groups


def unit(vectors: np.ndarray, fallback: tuple[int, int, int] = (0, 0, 0), dtype: DTypeLike = np.float32) -> np.ndarray:
    """Scaled to a length of 1. A vector with no direction becomes `fallback`."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    result = np.tile(np.array(fallback, dtype), (len(vectors), 1))
    return np.divide(vectors, lengths, out=result, where=(lengths > 0) & (lengths < np.inf))


def assembled(
    points: np.ndarray,
    faces: np.ndarray,
    values: dict[str, tuple[np.ndarray, np.ndarray]],
    materials: Sequence[Material] = (),
    face_materials: np.ndarray | None = None,
) -> ModelData:
    """`values` has normals, uvs, colors or alphas: a table, and each corner's index into it. A normal's may be -1.

    A point whose corners differ is split. That would show as a seam if the renderer smoothed it, so it is done here.
    """
    if not len(faces):
        raise NoFacesError(len(points))
    corners = faces.reshape(-1)
    chosen = np.zeros(len(points), np.int64)
    chosen[corners] = np.arange(len(corners))
    is_split = any((index[chosen][corners] != index).any() for _, index in values.values())
    normals, given = values.get("normals", (np.empty((0, 3)), np.array([-1 if is_split else 0])))
    if (given < 0).any():
        made, groups = _corner_normals(points, faces)
        values = values | {"normals": (np.vstack([normals, made]), np.where(given < 0, len(normals) + groups, given))}
        is_split = True
    if is_split:
        chosen, kinds = distinct([corners, *(index for _, index in values.values())])
        points, faces = points[corners[chosen]], kinds.reshape(-1, 3)
    fields: dict[str, Any] = {name: table[index[chosen]] for name, (table, index) in values.items()}
    if "colors" in fields and not materials:
        materials = [material(1)]
    return ModelData(points, faces.astype(np.int32), materials=list(materials), face_materials=face_materials, **fields)


def baked(parts: Sequence[tuple[ModelData, np.ndarray]]) -> ModelData:
    """One model of several, each with one material and moved by its matrix. A mirrored part is wound anew."""
    ANY_ROOM.check(sum(max(len(part.faces), len(part.vertices) // 3) for part, _ in parts))
    if not any(len(part.faces) for part, _ in parts):
        raise NoFacesError(sum(len(part.vertices) for part, _ in parts))
    parts = [(part, matrix) for part, matrix in parts if len(part.faces)]
    if any(part.normals is not None for part, _ in parts):
        lacking = {part for part, _ in parts if part.normals is None}
        smoothed = {part: _with_normals(part) for part in lacking}
        parts = [(smoothed.get(part, part), matrix) for part, matrix in parts]
    models = [part for part, _ in parts]
    materials = {id(part.materials[0]): part.materials[0] for part in models}
    numbers = {key: number for number, key in enumerate(materials)}
    vertices, faces, normals, start = [], [], [], 0
    for part, matrix in parts:
        linear = near_one(matrix[:3, :3])
        sign = -1 if np.linalg.det(linear) < 0 else 1
        vertices.append(part.vertices @ matrix[:3, :3].T + matrix[:3, 3])
        faces.append(part.faces[:, ::sign].astype(np.int32) + start)
        if part.normals is not None:  # through the cofactors, which a flattened part has too
            normals.append(unit(part.normals @ (sign * np.cross(linear[[1, 2, 0]], linear[[2, 0, 1]])).T))
        start += len(part.vertices)
    return ModelData(
        np.vstack(vertices),
        np.vstack(faces),
        normals=np.vstack(normals) if normals else None,
        uvs=_stacked(models, "uvs", np.zeros(2, np.float32)),
        colors=_stacked(models, "colors", np.full(3, 255, np.uint8)),
        alphas=_stacked(models, "alphas", np.ones((), np.float32)),
        materials=list(materials.values()),
        face_materials=np.repeat([numbers[id(part.materials[0])] for part in models], list(map(len, faces))),
    )


def _with_normals(model: ModelData) -> ModelData:
    corners = model.faces.reshape(-1).astype(np.int64)
    names = ("uvs", "colors", "alphas")
    values = {name: (table, corners) for name in names if (table := getattr(model, name)) is not None}
    values["normals"] = _corner_normals(model.vertices, model.faces)
    return assembled(model.vertices, corners.reshape(-1, 3), values, model.materials)


def _stacked(models: list[ModelData], name: str, filling: np.ndarray) -> np.ndarray | None:
    tables = [getattr(model, name) for model in models]
    if all(table is None for table in tables):
        return None
    pairs = zip(tables, models, strict=True)
    return np.concatenate(
        [np.full((len(model.vertices), *filling.shape), filling) if table is None else table for table, model in pairs]
    )
