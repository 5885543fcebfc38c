"""The built-in shapes. Vertices on either side of a seam are equal to the bit, so that no ray slips through it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Shape = dict[str, Any]  # the arguments of a Model

_ROUND = 128  # steps of a full turn
_TORUS_TUBE, _KNOT_TUBE = 0.3, 0.15


def _circle(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines from -180° to 180°, exact at the quarters."""
    points = np.exp(1j * np.linspace(-np.pi, np.pi, steps + 1)).round(15)
    points[-1] = points[0]
    return points.real, points.imag


def _sheet(points: np.ndarray, normals: np.ndarray, uvs: np.ndarray | None = None) -> Shape:
    """Of a grid whose rows run to the right and follow each other upwards, seen from outside."""
    rows, columns = points.shape[:2]
    if uvs is None:
        uvs = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=-1)
    normals = np.broadcast_to(normals / np.linalg.norm(normals, axis=-1, keepdims=True), points.shape)
    vertices = points.reshape(-1, 3).astype(np.float32) + np.float32(0)  # -0 becomes 0
    corners = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = (corners + np.array([0, 1, columns + 1, 0, columns + 1, columns], np.int32)).reshape(-1, 3)
    has_area = (vertices[faces] != vertices[np.roll(faces, 1, axis=1)]).any(axis=2).all(axis=1)
    normals, uvs = normals.reshape(-1, 3).astype(np.float32), uvs.reshape(-1, 2).astype(np.float32)
    return {"vertices": vertices, "faces": faces[has_area], "normals": normals, "uvs": uvs}


def _joined(*parts: Shape) -> Shape:
    starts = np.cumsum([0, *(len(part["vertices"]) for part in parts[:-1])]).tolist()
    renumbered = [part | {"faces": part["faces"] + start} for part, start in zip(parts, starts, strict=True)]
    return {name: np.vstack([part[name] for part in renumbered]) for name in parts[0]}


def _turned(outline: ArrayLike) -> np.ndarray:
    """Rows of a radius and a height, turned about y from -z through -x and +z."""
    radius, height = np.asarray(outline, float).T[..., None]
    cosine, sine = _circle(_ROUND)
    return np.stack(np.broadcast_arrays(radius * sine, height, radius * cosine), axis=-1)


def _lid(y: int) -> Shape:
    points = _turned([(1, y), (0, y)][::y])
    return _sheet(points, np.array([0, y, 0]), (points[..., ::2] * (1, -y) + 1) / 2)


def _square(right: np.ndarray, up: np.ndarray, height: int) -> Shape:
    normal, ends = np.cross(right, up), np.array([[-1], [1]])
    return _sheet(height * normal + ends * right + ends[:, None] * up, normal)


def _box() -> Shape:
    x, y, z = np.eye(3)
    return _joined(*(_square(*axes, 1) for axes in ((x, y), (-z, y), (-x, y), (z, y), (x, -z), (x, z))))


def _sphere() -> Shape:
    points = _turned(np.column_stack(_circle(_ROUND))[_ROUND // 4 : 3 * _ROUND // 4 + 1])
    return _sheet(points, points)


def _torus() -> Shape:
    tube = np.column_stack(_circle(_ROUND // 2))
    return _sheet(_turned(_TORUS_TUBE * tube + (1 - _TORUS_TUBE, 0)), _turned(tube))


def _knot() -> Shape:
    """A tube round a trefoil that faces +z: a line that goes twice round a torus and three times through it."""
    steps = 3 * _ROUND
    angle = np.arange(steps) * 2 * np.pi / steps
    radial = np.column_stack([np.sin(2 * angle), np.cos(2 * angle), np.zeros(steps)])
    outward = np.cos(3 * angle)[:, None] * radial + np.sin(3 * angle)[:, None] * (0, 0, 1)
    line = (2 * radial + outward) * (1 - _KNOT_TUBE) / 3
    sideways = np.cross(outward, np.roll(line, -1, axis=0) - np.roll(line, 1, axis=0))
    sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
    cosine, sine = (each[:, None, None] for each in _circle(_ROUND // 4))
    normals, closed = cosine * outward + sine * sideways, [*range(steps), 0]
    return _sheet((line + _KNOT_TUBE * normals)[:, closed], normals[:, closed])


SHAPES: dict[str, Callable[[], Shape]] = {
    "sphere": _sphere,
    "box": _box,
    "plane": lambda: _square(np.array([1, 0, 0]), np.array([0, 0, -1]), 0),
    "cylinder": lambda: _joined(_sheet(_turned([(1, -1), (1, 1)]), _turned([(1, 0)])), _lid(-1), _lid(1)),
    "cone": lambda: _joined(_sheet(_turned([(1, -1), (0, 1)]), _turned([(2, 1)])), _lid(-1)),
    "torus": _torus,
    "knot": _knot,
}
