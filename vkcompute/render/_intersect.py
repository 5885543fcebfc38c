"""The ray query: the nearest triangle of a mesh along each ray."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute.base.arguments import check_indices, limit
from vkcompute.base.floats import largest_coordinate
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.mesh.points import Points, is_wide, measure_box
from vkcompute.operations import ChosenForm, Tunable, device_among, operation, place
from vkcompute.primitives.scale import LARGEST_FLOAT
from vkcompute.render._fields import between
from vkcompute.render._model import face_rows, vertex_rows
from vkcompute.render._tracing import FORMS, STRIDE, TILE, resume
from vkcompute.render._tree import Forest, build_tree, fit
from vkcompute.render._units import narrowed_directions
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike
from vkcompute.scaling import pieces
from vkcompute.toolchain.shader import glsl_numbers

_FAR = glsl_numbers("render/trace.glsl").FAR
_SMALLEST_DENORMAL = 2.0**-149
_SMALLEST_CENTRED = 2.0**-100  # of a float64 mesh: a device would flush the differences of places in a smaller one


@dataclass(frozen=True, eq=False)
class Hits:
    """What each ray met first. The arrays are on the device if the rays were."""

    distance: np.ndarray | Array  # float32, in the mesh's units; inf on a miss
    face: np.ndarray | Array  # int32; -1 on a miss
    barycentric: np.ndarray | Array  # two float32: the weights of the face's second and third vertices


class Hierarchy:
    """A mesh's tree of boxes, built once on the device for any number of queries."""

    def __init__(self, vertices: ArrayInput, faces: ArrayInput, *, device: DeviceLike = None) -> None:
        data, self._device = place(vertices, device, "Hierarchy: vertices")
        indices = face_rows(place(faces, self._device, "Hierarchy: faces")[0], "Hierarchy: faces")
        self._form = _trace.form_on(self._device)
        self._forest = Forest(self._device, [len(indices)], "Hierarchy").buffers
        self._points = self._placed(vertex_rows(data, "Hierarchy: vertices"), "Hierarchy: vertices")
        check_indices(indices, len(data), "Hierarchy: faces")
        on_device = self._device.array(indices if isinstance(indices, Array) else indices.astype(np.int32))
        self._tree = build_tree(self._points.offsets, on_device)
        fit(self._tree, self._points.offsets, self._forest, is_any_size=True)

    @property
    def device(self) -> Device:
        return self._device

    def update(self, vertices: ArrayInput) -> None:
        """Move the vertices and keep the tree's shape. Answers stay exact, but slow down as the mesh changes."""
        data = vertex_rows(place(vertices, self._device, "update: vertices")[0], "update: vertices")
        if data.shape != self._points.offsets.shape:
            raise ArgumentError(f"update: vertices: expected shape {self._points.offsets.shape}, got {data.shape}")
        self._points = self._placed(data, "update: vertices")
        tree = self._tree._replace(box=measure_box(self._points.offsets))
        fit(tree, self._points.offsets, self._forest, is_any_size=True)

    def intersect(
        self, origins: ArrayInput, directions: ArrayInput, *, near: float = 0.0, far: float | None = None
    ) -> Hits:
        """See `vkc.render.intersect`."""
        near, far = between(0, _FAR)(near, "intersect: near"), min(limit(far, "intersect: far"), LARGEST_FLOAT)
        reach = {"near": near and max(near, _SMALLEST_DENORMAL), "far": far}
        rays = self._rays(origins, "origins"), self._rays(directions, "directions")
        shape = _common_shape(*rays)
        stays = any(isinstance(part, Array) for part in rays)
        starts = self._centred(rays[0])
        headings = rays[1] if isinstance(rays[1], Array) else narrowed_directions(rays[1])
        most = self._form["RAYS_A_LAUNCH"]
        is_image = len(shape) > 1 and min(shape[-2:]) >= TILE and shape[-1] <= most // (2 * TILE)
        count, empty = math.prod(shape), self._device.empty if stays else np.empty
        plan = pieces.plan([count], [0], count, most)
        results: list[Any] = [] if stays and len(plan) == 1 else _outputs(empty, count)
        flat = [part.reshape(-1, 3) if part.size == 3 else _spread(part, shape) for part in (starts, headings)]
        for piece in plan:
            parts = [self._device.array(part) if len(part) == 1 else piece.read(part, self._device) for part in flat]
            found = self._search(parts, piece.shape[0], columns=shape[-1] if is_image else TILE, **reach)
            for whole, part in zip(results, found, strict=False):
                piece.write(whole, part)
            results = results or found
            if len(plan) > 1:
                self._device.flush()
        return Hits(*(array.reshape((*shape, *array.shape[1:])) for array in results))

    def _placed(self, vertices: np.ndarray | Array, what: str) -> Points:
        points = Points.of(vertices, self._device)
        size = largest_coordinate(np.asarray(vertices) - points.centre) if is_wide(vertices) else 0
        if 0 < size < _SMALLEST_CENTRED:
            raise ArgumentError(
                f"{what}: the mesh reaches only {size:.3g} from its middle, and float32 cannot hold distances in one "
                f"under {_SMALLEST_CENTRED:.1g}; scale the mesh and the rays up"
            )
        return points

    def _rays(self, given: ArrayInput, name: str) -> np.ndarray | Array:
        data, _ = place(given, self._device, f"intersect: {name}")
        if data.shape[-1:] != (3,):
            raise ArgumentError(f"intersect: {name}: expected shape (..., 3), got {data.shape}")
        if data.dtype != np.float32 if isinstance(data, Array) else data.dtype.kind not in "iuf":
            raise ArgumentTypeError(f"intersect: {name}: expected numbers, on a device as float32, got {data.dtype}")
        return data

    def _centred(self, origins: np.ndarray | Array) -> np.ndarray | Array:
        centre = self._points.centre
        if isinstance(origins, np.ndarray):
            try:
                with np.errstate(over="raise", under="ignore"):
                    return (origins - centre if centre.any() else origins).astype(np.float32, copy=False)
            except FloatingPointError:
                raise ArgumentError(
                    f"intersect: origins: expected coordinates within float32's ±{LARGEST_FLOAT:.2g}, "
                    f"got {largest_coordinate(origins):g}"
                ) from None
        if not centre.any():
            return origins
        return Points(origins.reshape(-1, 3), -centre).moved(np.eye(4), np.zeros(3)).reshape(origins.shape)

    def _search(self, rays: list[Array], count: int, **arguments: Any) -> list[Array]:
        """A recording cannot read back which rays the driver cut short, so there a cut is an error."""
        arguments |= {"origin_step": int(len(rays[0]) > 1), "direction_step": int(len(rays[1]) > 1)}
        inputs, is_recording = [*self._forest, *rays], self._device.is_recording
        found = _trace(inputs, count, arguments, is_watched=is_recording)
        if self._form["CUTS_LOOPS"] and not is_recording and len(cut := np.flatnonzero(np.isnan(found[0].numpy()))):
            resume("render/intersect_resumed", [*inputs, *_as_bound(*found)], "ray", cut, "ray", **arguments)
        return found


@operation("render/intersect", *FORMS, STRIDE=STRIDE, RAYS_A_LAUNCH=Tunable(1 << 22))
def _trace(form: ChosenForm, inputs: list[Array], count: int, arguments: dict, is_watched: bool) -> list[Array]:
    found, columns = _outputs(form.device.empty, count), arguments["columns"]
    kernel = form.kernel() if is_watched else form.unwatched_kernel()
    tiles = ceil_div(columns, TILE) * ceil_div(count, TILE * columns)
    kernel.groups(tiles, *inputs, *_as_bound(*found), count=count, **arguments)
    return found


def _as_bound(distances: Array, faces: Array, weights: Array) -> list[Array]:
    """As intersect.glsl declares them."""
    return [distances.view(np.uint32), faces.view(np.uint32), weights]


def _outputs(empty: Any, count: int) -> list[Any]:
    return [empty(count, np.float32), empty(count, np.int32), empty((count, 2), np.float32)]


def _common_shape(origins: np.ndarray | Array, directions: np.ndarray | Array) -> tuple[int, ...]:
    got = f"got shapes {origins.shape} and {directions.shape}"
    try:
        shape = np.broadcast_shapes(origins.shape, directions.shape)
    except ValueError:
        raise ArgumentError(f"intersect: expected as many origins as directions, or one for all, {got}") from None
    if any(isinstance(part, Array) and part.size not in (3, math.prod(shape)) for part in (origins, directions)):
        raise ArgumentError(f"intersect: on a device, expected a row for each ray or one for all, {got}")
    return shape[:-1]


def _spread(rays: np.ndarray | Array, shape: tuple[int, ...]) -> np.ndarray | Array:
    return (rays if isinstance(rays, Array) else np.broadcast_to(rays, (*shape, 3))).reshape(math.prod(shape), 3)


def intersect(
    vertices: ArrayInput,
    faces: ArrayInput,
    origins: ArrayInput,
    directions: ArrayInput,
    *,
    near: float = 0.0,
    far: float | None = None,
    device: DeviceLike = None,
) -> Hits:
    """The nearest triangle along each ray, from either side, at a distance from `near` to `far`.

    Origins and directions have shape (..., 3) and broadcast, and a direction may have any length. Of faces at the
    same distance, the first is given. A ray with no direction, or that is not finite, misses.
    """
    chosen = device_among(device, vertices, faces, origins, directions)
    return Hierarchy(vertices, faces, device=chosen).intersect(origins, directions, near=near, far=far)
