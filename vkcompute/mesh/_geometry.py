"""Normals of a mesh, and moving meshes and points."""

import dataclasses
from typing import Any

import numpy as np

from vkcompute._arguments import option, real_numbers
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._points import Points, check_indices, check_rows, in_pieces, is_wide, middle_of, shift
from vkcompute.mesh._types import Mesh
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.placement import as_given, beside, place
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.shipped import check_binding, kernel

_FAR = 64  # times their own size, past which float32 is too coarse for moved points


def vertex_normals(vertices: Any, faces: Any, *, weight: str = "area", device: DeviceLike = None) -> Any:
    """Unit normals as float32: the mean of each vertex's triangles, weighted by their "area" or their "angle" there.

    A vertex of no triangle gets zeros. The result has the same bits on every run.
    """
    data, chosen = place(vertices, device, "vertex_normals: vertices")
    check_rows(data, "vertex_normals: vertices")
    form = {"BY_ANGLE": bool(option(weight, ("area", "angle"), "vertex_normals: weight"))}
    check_binding(chosen, 12 * len(data), "vertex_normals: vertices")
    triangles, points = _faces(faces, data, chosen, "vertex_normals: faces"), Points.of(data, chosen).offsets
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
    result is float64 if the points are, or if they are moved far from the origin.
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
    near = np.zeros(3) if isinstance(data, Array) else middle_of(data)
    image = whole @ [*near, 1]
    is_centred = isinstance(data, np.ndarray) and abs(image[3]) > 0.5 * np.abs(whole[3] * [*near, 1]).sum()
    centre = image[:3] / image[3] if is_centred else np.zeros(3)
    moved = as_given(Points.of(data, chosen).moved(shift(-centre) @ whole, near), data)
    if isinstance(moved, np.ndarray):
        is_far = np.abs(centre).max() > _FAR * np.fmax.reduce(np.abs(moved), axis=None, initial=0) > 0
        moved = (moved + centre).astype(np.float64 if is_far or is_wide(data) else np.float32, copy=False)
    if not mesh:
        return moved

    linear, faces, normals = whole[:3, :3] / whole[3, 3], mesh.faces, mesh.normals
    if np.linalg.slogdet(linear)[0] < 0:
        faces = as_given(
            _each("flip_faces", _faces(faces, data, chosen, "transform: faces").view(np.uint32)).view(np.int32), data
        )
    if normals is not None:
        check_rows(given := beside(normals, data, chosen, "transform: normals"), "transform: normals")
        inverse, rows = np.linalg.inv(linear), given if isinstance(given, Array) else given.astype(np.float32)
        normals = as_given(_each("turn_normals", chosen.array(rows), matrix=inverse.T / np.abs(inverse).max()), data)
    return dataclasses.replace(mesh, vertices=moved, faces=faces, normals=normals)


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
