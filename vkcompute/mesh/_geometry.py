"""Normals of a mesh, and moving meshes and points."""

import dataclasses
import itertools
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import check_indices, option, real_numbers
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._types import Data, Mesh
from vkcompute.mesh.points import (
    FAINTEST,
    Points,
    check_rows,
    finite_box,
    in_pieces,
    is_wide,
    map_rows,
    middle_of,
    shift,
)
from vkcompute.operations import ChosenForm, as_given, beside, check_binding, operation, place
from vkcompute.primitives.scale import LARGEST_FLOAT, as_directions
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike

_FAR = 64  # times their own size, past which float32 is too coarse for moved points
_ORDINARY = 1e20  # sizes between this and its inverse are well within float32's range


@overload
def vertex_normals(vertices: Array, faces: ArrayInput, *, weight: str = ..., device: DeviceLike = ...) -> Array: ...
@overload
def vertex_normals(
    vertices: ArrayInput, faces: ArrayInput, *, weight: str = ..., device: DeviceLike = ...
) -> np.ndarray: ...
def vertex_normals(
    vertices: ArrayInput, faces: ArrayInput, *, weight: str = "area", device: DeviceLike = None
) -> np.ndarray | Array:
    """Unit normals as float32: the mean of each vertex's triangles, weighted by their "area" or their "angle" there.

    A vertex of no triangle gets zeros. The result has the same bits on every run.
    """
    data, chosen = place(vertices, device, "vertex_normals: vertices")
    check_rows(data, "vertex_normals: vertices")
    by_angle = bool(option(weight, ("area", "angle"), "vertex_normals: weight"))
    check_binding(chosen, 12 * len(data), "vertex_normals: vertices")
    triangles = _faces(faces, data, chosen, "vertex_normals: faces")
    points = Points.scaled(data, chosen, "vertex_normals: vertices")[0].offsets
    return as_given(_normals(points, triangles, by_angle), data)


@operation("mesh/normals_finish")
def _normals(form: ChosenForm, points: Array, faces: Array, by_angle: bool) -> Array:
    sizes, sums = form.device.zeros((len(points), 2), np.uint32), form.device.zeros(points.shape, np.int32)
    parts = in_pieces(faces.view(np.uint32)) if len(points) else []
    passes = ("mesh/normals_sizes", [sizes]), ("mesh/normals_sums", [sizes, sums])
    for (shader, outputs), (part,) in itertools.product(passes, parts):
        run = form.kernel(shader, BY_ANGLE=by_angle)
        run(part.size, points, part, *outputs, vertex_count=len(points), face_count=len(part))
    form.kernel()(len(points), sums, vertex_count=len(points))
    return sums.view(np.float32)


@overload
def transform(points: Mesh[Data], matrix: ArrayLike, *, device: DeviceLike = ...) -> Mesh[Data]: ...
@overload
def transform(points: Array, matrix: ArrayLike, *, device: DeviceLike = ...) -> Array: ...
@overload
def transform(points: ArrayInput, matrix: ArrayLike, *, device: DeviceLike = ...) -> np.ndarray: ...
def transform(points: Mesh | ArrayInput, matrix: ArrayLike, *, device: DeviceLike = None) -> Mesh | np.ndarray | Array:
    """Points of shape (N, 3), or a `Mesh`, moved by a 4×4 matrix that acts on columns `(x, y, z, 1)`.

    A mesh's normals turn with it, and a mirror rewinds its faces, so both still point outwards. On the host the
    result is float64 if the points are, or if they are moved far from the origin or out of float32's range.
    """
    whole, mesh = real_numbers(matrix, (4, 4), "transform: matrix"), points if isinstance(points, Mesh) else None
    data, chosen = place(mesh.vertices if mesh else points, device, "transform: points")
    check_rows(data, "transform: points")
    if not whole[3].any():
        raise ArgumentError("transform: matrix: its last row is 0, which sends every point to infinity")
    if mesh and (whole[3, :3].any() or np.linalg.matrix_rank(whole[:3, :3]) < 3):
        raise ArgumentError(
            f"transform: matrix: for a mesh, expected three independent axes over the row 0 0 0 1, "
            f"got {whole.tolist()}; its .vertices alone can go through any matrix"
        )
    moved = _moved_on_device(data, whole) if isinstance(data, Array) else _moved_on_host(data, whole, chosen)
    if not mesh:
        return moved

    linear, faces, normals = whole[:3, :3] * np.sign(whole[3, 3]), mesh.faces, mesh.normals
    if np.linalg.slogdet(linear)[0] < 0:
        corners = _faces(faces, data, chosen, "transform: faces").view(np.uint32)
        faces = as_given(map_rows("mesh/flip_faces", corners).view(np.int32), data)
    if normals is not None:
        check_rows(given := beside(normals, data, chosen, "transform: normals"), "transform: normals")
        inverse = np.linalg.inv(linear / np.abs(linear).max())
        rows = chosen.array(given if isinstance(given, Array) else as_directions(given))
        turned = map_rows.unplanned(chosen, "mesh/turn_normals", rows, matrix=inverse.T / np.abs(inverse).max())
        normals = as_given(turned, data)
    return dataclasses.replace(mesh, vertices=moved, faces=faces, normals=normals, point_distances=None)


def _moved_on_device(points: Array, matrix: np.ndarray) -> Array:
    with np.errstate(over="ignore"):
        relative = np.abs(matrix[:3]) / np.abs(matrix[3]).max()
    if relative.max() > LARGEST_FLOAT or (matrix[:3, :3].any() and relative[:, :3].max() < 1 / LARGEST_FLOAT):
        raise ArgumentError(
            f"transform: matrix: it scales or shifts beyond float32's range, got {matrix.tolist()}; "
            "give the points as a NumPy array to get float64"
        )
    return Points(points).moved(matrix, np.zeros(3))


def _moved_on_host(points: np.ndarray, matrix: np.ndarray, device: Device) -> np.ndarray:
    """The device moves offsets from the points' middle, to offsets from where that middle goes."""
    cloud, unit = Points.scaled(points, device, "transform: points")
    near = cloud.centre if is_wide(points) else middle_of(points)
    with np.errstate(over="ignore", invalid="ignore"):
        image = matrix @ [*near, 1]
        is_centred = abs(image[3]) > 0.5 * np.abs(matrix[3] * [*near, 1]).sum()
        centre = image[:3] / image[3] if is_centred else np.zeros(3)
        of_offsets = shift(-centre) @ matrix @ shift(cloud.centre) * [unit, unit, unit, 1]
        offsets, anchor = Points(cloud.offsets), near - cloud.centre
        _check_finite(of_offsets)
        moved = offsets.moved(of_offsets, anchor).numpy()
        size, is_rescaled = float(np.fmax.reduce(np.abs(moved), axis=None, initial=0)), False
        factors = np.abs(of_offsets[:3, :3]).max(axis=1)
        if not FAINTEST < size <= LARGEST_FLOAT or (factors[factors > 0] < factors.max() / _ORDINARY).any():
            # The result may have left float32's range. If so, it is made again with a unit for each axis.
            reach = np.abs(finite_box(points) / 2 - near / 2).max() / unit
            expected = factors * reach / (abs(image[3]) or np.abs(matrix[3]).max())
            _check_finite(expected)
            exponents = np.frexp(expected)[1]
            if is_rescaled := np.abs(exponents).max() > np.log2(_ORDINARY):
                of_offsets[:3] = np.ldexp(of_offsets[:3], -exponents[:, None])
                moved = np.ldexp(offsets.moved(of_offsets, anchor).numpy(), exponents, dtype=np.float64)
        distance = np.abs(centre).max()
        is_far = distance > _FAR * size > 0 or 0 < distance + size < FAINTEST or distance > LARGEST_FLOAT - size > 0
    is_narrow = not (is_far or is_rescaled or is_wide(points))
    return (moved + centre).astype(np.float32 if is_narrow else np.float64, copy=False)


def _check_finite(numbers: np.ndarray) -> None:
    if not np.isfinite(numbers).all():
        raise ArgumentError("transform: matrix: it moves the points beyond float64's range")


def _faces(faces: ArrayInput, vertices: np.ndarray | Array, device: Device, what: str) -> Array:
    data = beside(faces, vertices, device, what)
    if data.ndim != 2 or data.shape[1] != 3:
        raise ArgumentError(f"{what}: expected triangles, of shape (M, 3), got {data.shape}")
    if data.dtype.kind not in "iu" or (isinstance(data, Array) and data.dtype.itemsize != 4):
        raise ArgumentTypeError(f"{what}: expected integers, on a device of 32 bits, got {data.dtype}")
    check_indices(data, len(vertices), what)
    return data if isinstance(data, Array) else device.array(data.astype(np.int32, copy=False))
