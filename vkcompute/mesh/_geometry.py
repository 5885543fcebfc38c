"""Normals of a mesh, and moving meshes and points."""

import dataclasses
from typing import Any

import numpy as np

from vkcompute.base.arguments import check_indices, option, real_numbers
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._points import (
    FAINTEST,
    Points,
    check_rows,
    finite_box,
    in_pieces,
    is_wide,
    middle_of,
    shift,
)
from vkcompute.mesh._types import Mesh
from vkcompute.operations.placement import as_given, beside, place
from vkcompute.operations.shipped import check_binding, kernel
from vkcompute.primitives._scale import LARGEST_FLOAT, as_directions
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.registry import DeviceLike

_FAR = 64  # times their own size, past which float32 is too coarse for moved points
_ORDINARY = 1e20  # sizes between this and its inverse are well within float32's range


def vertex_normals(vertices: Any, faces: Any, *, weight: str = "area", device: DeviceLike = None) -> Any:
    """Unit normals as float32: the mean of each vertex's triangles, weighted by their "area" or their "angle" there.

    A vertex of no triangle gets zeros. The result has the same bits on every run.
    """
    data, chosen = place(vertices, device, "vertex_normals: vertices")
    check_rows(data, "vertex_normals: vertices")
    form = {"BY_ANGLE": bool(option(weight, ("area", "angle"), "vertex_normals: weight"))}
    check_binding(chosen, 12 * len(data), "vertex_normals: vertices")
    triangles = _faces(faces, data, chosen, "vertex_normals: faces")
    points = Points.scaled(data, chosen, "vertex_normals: vertices")[0].offsets
    sizes, sums = chosen.zeros((len(data), 2), np.uint32), chosen.zeros(data.shape, np.int32)
    for name, outputs in (("sizes", [sizes]), ("sums", [sizes, sums])) if len(data) else ():
        for (part,) in in_pieces(triangles.view(np.uint32)):
            run = kernel(chosen, f"mesh/normals_{name}", **form)
            run(3 * len(part), points, part, *outputs, vertex_count=len(data), face_count=len(part))
    kernel(chosen, "mesh/normals_finish")(len(data), sums, vertex_count=len(data))
    return as_given(sums.view(np.float32), data)


def transform(points: Any, matrix: Any, *, device: DeviceLike = None) -> Any:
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
        faces = as_given(
            _each("flip_faces", _faces(faces, data, chosen, "transform: faces").view(np.uint32)).view(np.int32), data
        )
    if normals is not None:
        check_rows(given := beside(normals, data, chosen, "transform: normals"), "transform: normals")
        inverse = np.linalg.inv(linear / np.abs(linear).max())
        rows = given if isinstance(given, Array) else as_directions(given)
        normals = as_given(_each("turn_normals", chosen.array(rows), matrix=inverse.T / np.abs(inverse).max()), data)
    return dataclasses.replace(mesh, vertices=moved, faces=faces, normals=normals, point_distances=None)


def _moved_on_device(points: Array, matrix: np.ndarray) -> Array:
    with np.errstate(over="ignore"):
        relative = np.abs(matrix[:3]) / np.abs(matrix[3]).max()
    if relative.max() > LARGEST_FLOAT or (matrix[:3, :3].any() and relative[:, :3].max() < 1 / LARGEST_FLOAT):
        raise ArgumentError(
            f"transform: matrix: it scales or shifts beyond float32's range, got {matrix.tolist()}; "
            "give the points as a NumPy array to get float64"
        )
    return Points(points, np.zeros(3)).moved(matrix, np.zeros(3))


def _moved_on_host(points: np.ndarray, matrix: np.ndarray, device: Device) -> np.ndarray:
    """The device moves offsets from the points' middle, to offsets from where that middle goes."""
    cloud, unit = Points.scaled(points, device, "transform: points")
    near = cloud.centre if is_wide(points) else middle_of(points)
    with np.errstate(over="ignore", invalid="ignore"):
        image = matrix @ [*near, 1]
        is_centred = abs(image[3]) > 0.5 * np.abs(matrix[3] * [*near, 1]).sum()
        centre = image[:3] / image[3] if is_centred else np.zeros(3)
        of_offsets = shift(-centre) @ matrix @ shift(cloud.centre) * [unit, unit, unit, 1]
        offsets, anchor = Points(cloud.offsets, np.zeros(3)), near - cloud.centre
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


def _each(name: str, rows: Array, **constants: Any) -> Array:
    result = rows.device.empty(rows.shape, rows.dtype)
    for source, target in in_pieces(rows, result):
        kernel(rows.device, f"mesh/{name}")(len(source), source, target, count=len(source), **constants)
    return result


def _faces(faces: Any, vertices: np.ndarray | Array, device: Device, what: str) -> Array:
    data = beside(faces, vertices, device, what)
    if data.ndim != 2 or data.shape[1] != 3:
        raise ArgumentError(f"{what}: expected triangles, of shape (M, 3), got {data.shape}")
    if data.dtype.kind not in "iu" or (isinstance(data, Array) and data.dtype.itemsize != 4):
        raise ArgumentTypeError(f"{what}: expected integers, on a device of 32 bits, got {data.dtype}")
    check_indices(data, len(vertices), what)
    return data if isinstance(data, Array) else device.array(data.astype(np.int32, copy=False))
