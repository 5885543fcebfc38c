"""Normals of a mesh, and moving meshes and points."""

import dataclasses
import itertools
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import option
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh._types import Data, Mesh
from vkcompute.mesh.faces import checked_faces
from vkcompute.mesh.plain import Numbers, finite_numbers, for_normals, has_three_axes
from vkcompute.mesh.points import (
    FAINTEST,
    Points,
    check_rows,
    finite_box,
    in_pieces,
    is_wide,
    map_rows,
    measure_box,
    middle_of,
    move_constants,
    shift,
    shifted,
)
from vkcompute.operations import (
    ChosenForm,
    as_given,
    beside,
    check_binding,
    handed_over,
    lent,
    operation,
    place,
    returning_inputs,
)
from vkcompute.primitives.scale import LARGEST_FLOAT, as_directions
from vkcompute.primitives.tree import corners_of
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike, Varying

_FAR = 64  # times their own size, past which float32 is too coarse for moved points
_ORDINARY = 1e20  # sizes between this and its inverse are well within float32's range


@overload
def vertex_normals(vertices: Array, faces: ArrayInput, *, weight: str = ..., device: DeviceLike = ...) -> Array: ...
@overload
def vertex_normals(
    vertices: ArrayInput, faces: ArrayInput, *, weight: str = ..., device: DeviceLike = ...
) -> np.ndarray: ...
@returning_inputs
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
@returning_inputs
def transform(points: Mesh | ArrayInput, matrix: ArrayLike, *, device: DeviceLike = None) -> Mesh | np.ndarray | Array:
    """Points of shape (N, 3), or a `Mesh`, moved by a 4×4 matrix that acts on columns `(x, y, z, 1)`.

    A mesh's normals turn with it, and a mirror rewinds its faces, so both still point outwards. On the host the
    result is float64 if the points are, or if they are moved far from the origin or out of float32's range.
    """
    whole, mesh = finite_numbers(matrix, (4, 4), "transform: matrix"), points if isinstance(points, Mesh) else None
    data, chosen = place(mesh.vertices if mesh else points, device, "transform: points")
    check_rows(data, "transform: points")
    if not any(whole[12:]):
        raise ArgumentError("transform: matrix: its last row is 0, which sends every point to infinity")
    if not mesh:
        if isinstance(data, Array):
            return map_rows("mesh/transform", data, _move_on_device(whole))
        return _moved_on_host(data, np.reshape(whole, (4, 4)), chosen)

    linear = whole[:3] + whole[4:7] + whole[8:11]
    if any(whole[12:15]) or not has_three_axes(linear):
        raise ArgumentError(
            f"transform: matrix: for a mesh, expected three independent axes over the row 0 0 0 1, "
            f"got {np.reshape(whole, (4, 4)).tolist()}; its .vertices alone can go through any matrix"
        )
    turn, is_mirrored = for_normals(linear if whole[15] > 0 else [-entry for entry in linear])
    turning = Varying({"row_x": turn[:3], "row_y": turn[3:6], "row_z": turn[6:]})
    corners = _faces(mesh.faces, data, chosen, "transform: faces") if is_mirrored else None
    rows = None if mesh.normals is None else _directions(mesh.normals, data, chosen)
    if isinstance(data, Array):
        moved, flipped, turned = _move_mesh(data, _move_on_device(whole), corners, rows, turning)
    else:
        moved = _moved_on_host(data, np.reshape(whole, (4, 4)), chosen)
        flipped = None if corners is None else handed_over(_flipped(corners))
        turned = None if rows is None else handed_over(map_rows("mesh/turn_normals", rows, turning))
    faces = mesh.faces if flipped is None else flipped
    return dataclasses.replace(mesh, vertices=moved, faces=faces, normals=turned, point_distances=None)


@operation("mesh/transform")
def _move_mesh(
    form: ChosenForm, points: Array, move: Varying, faces: Array | None, normals: Array | None, turning: Varying
) -> tuple[Any, Any, Any]:
    return (
        map_rows("mesh/transform", points, move),
        None if faces is None else _flipped(faces),
        None if normals is None else map_rows("mesh/turn_normals", normals, turning),
    )


def _flipped(faces: Array) -> Array:
    return map_rows("mesh/flip_faces", faces.view(np.uint32)).view(np.int32)


def _directions(normals: ArrayInput, vertices: np.ndarray | Array, device: Device) -> Array:
    check_rows(given := beside(normals, vertices, device, "transform: normals"), "transform: normals")
    if isinstance(given, Array):
        return given
    rows = given if given.dtype == np.float32 else as_directions(given)  # the shader takes float32 of any length
    return device.array(rows) if isinstance(vertices, Array) else lent(device, rows)


def _move_on_device(matrix: Numbers) -> Varying:
    sizes = list(map(abs, matrix))
    factor, divisor = max(sizes[:3] + sizes[4:7] + sizes[8:11]), max(sizes[12:])
    if max(sizes[:12]) / divisor > LARGEST_FLOAT or (factor and factor / divisor < 1 / LARGEST_FLOAT):
        raise ArgumentError(
            "transform: matrix: it scales or shifts beyond float32's range, "
            f"got {np.reshape(matrix, (4, 4)).tolist()}; give the points as a NumPy array to get float64"
        )
    return move_constants(matrix)


def _moved_on_host(points: np.ndarray, matrix: np.ndarray, device: Device) -> np.ndarray:
    """The device moves offsets from the points' middle, to offsets from where that middle goes."""
    cloud, unit = Points.scaled(points, device, "transform: points")
    near = cloud.centre if is_wide(points) else middle_of(points)
    with np.errstate(over="ignore", invalid="ignore"):
        image = matrix @ [*near, 1]
        is_centred = abs(image[3]) > 0.5 * np.abs(matrix[3] * [*near, 1]).sum()
        centre = image[:3] / image[3] if is_centred else np.zeros(3)
        of_offsets = shift(-centre) @ matrix @ shift(cloud.centre) * [unit, unit, unit, 1]
        offsets, anchor = Points(cloud.offsets), (near - cloud.centre).tolist()
        _check_finite(of_offsets)
        moved = offsets.moved(of_offsets.ravel().tolist(), anchor)
        (size, is_finite), is_rescaled = _measured(moved), False
        factors = np.abs(of_offsets[:3, :3]).max(axis=1)
        if not FAINTEST < size <= LARGEST_FLOAT or (factors[factors > 0] < factors.max() / _ORDINARY).any():
            # The result may have left float32's range. If so, it is made again with a unit for each axis.
            reach = np.abs(finite_box(points) / 2 - near / 2).max() / unit
            expected = factors * reach / (abs(image[3]) or np.abs(matrix[3]).max())
            _check_finite(expected)
            exponents = np.frexp(expected)[1]
            if is_rescaled := np.abs(exponents).max() > np.log2(_ORDINARY):
                of_offsets[:3] = np.ldexp(of_offsets[:3], -exponents[:, None])
                moved = offsets.moved(of_offsets.ravel().tolist(), anchor)
        distance = np.abs(centre).max()
        is_far = distance > _FAR * size > 0 or 0 < distance + size < FAINTEST or distance > LARGEST_FLOAT - size > 0
        is_narrow = not (is_far or is_rescaled or is_wide(points))
        if is_narrow and is_finite:  # the centre is added in two parts: what float32 leaves over of it, and the rest
            excess = centre.astype(np.float32) - centre
            return handed_over(Points(moved).moved(shift(centre).ravel().tolist(), excess.tolist()))
        found = np.ldexp(handed_over(moved), exponents, dtype=np.float64) if is_rescaled else handed_over(moved)
    return shifted(found, centre, found if is_narrow else np.empty(found.shape, np.float64))


def _measured(points: Array) -> tuple[float, bool]:
    """Their largest coordinate that is not NaN, and whether there are some and all are finite."""
    box = measure_box(points).numpy()
    is_finite = bool(len(points) and not box[-1])
    return float(np.fmax.reduce(np.abs(corners_of(box) if is_finite else points.numpy()), None, initial=0)), is_finite


def _check_finite(numbers: np.ndarray) -> None:
    if not np.isfinite(numbers).all():
        raise ArgumentError("transform: matrix: it moves the points beyond float64's range")


def _faces(faces: ArrayInput, vertices: np.ndarray | Array, device: Device, what: str) -> Array:
    data = beside(faces, vertices, device, what)
    if data.ndim != 2 or data.shape[1] != 3:
        raise ArgumentError(f"{what}: expected triangles, of shape (M, 3), got {data.shape}")
    if data.dtype.kind not in "iu" or (isinstance(data, Array) and data.dtype.itemsize != 4):
        raise ArgumentTypeError(f"{what}: expected integers, on a device of 32 bits, got {data.dtype}")
    return checked_faces(data, len(vertices), device, what)
