"""Exact nearest neighbours."""

from typing import NamedTuple

import numpy as np

from vkcompute.base.arguments import limit, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations import beside, check_binding, largest_binding, lent, place, result_array, returning_inputs
from vkcompute.primitives.scale import LARGEST_FLOAT, scaled_back
from vkcompute.primitives.tree import LEAF, LEAST_DISTANCE, POINT_BYTES, Tree, frame_of, in_one_plan, located
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike, Varying

_MOST_NEIGHBORS = 256
_SMALL = 1e-6  # coordinates of float32 that are all smaller are scaled up, which spares them the slow search
_TOP_EXPONENT = 59  # coordinates are scaled to below 2 to this power, where squared distances just fit float32


class Neighbors(NamedTuple):
    """A row for each target, nearest first. A neighbour that is missing has the distance inf and the index -1."""

    distance: np.ndarray | Array  # float32, or on the host float64 if a distance lies past float32's range
    index: np.ndarray | Array  # type: ignore[assignment] # int32


@returning_inputs
def knn(
    points: ArrayInput, targets: ArrayInput, k: int, *, max_distance: float | None = None, device: DeviceLike = None
) -> Neighbors:
    """The `k` nearest of `points` for each of `targets`, both of shape (N, 2) or (N, 3).

    Of points that are equally far, the first is taken. Host arrays of float64 keep their precision, however far they
    are from the origin. Coordinates may be of any scale.
    """
    samples, chosen = place(points, device, "knn: points")
    asked = samples if targets is points else beside(targets, samples, chosen, "knn: targets")
    k = whole_number(k, 1, _MOST_NEIGHBORS, "knn: k")
    reach = limit(max_distance, "knn: max_distance")
    largest = max(_check(samples, "knn: points"), 0 if asked is samples else _check(asked, "knn: targets"))
    if not len(samples):
        raise ArgumentError("knn: points: expected at least one, got none")
    if (axes := samples.shape[1]) != asked.shape[1]:
        raise ArgumentError(f"knn: targets: expected {axes} columns as the points have, got shape {asked.shape}")
    is_wide = isinstance(samples, np.ndarray) and np.result_type(samples, asked, np.float32) != np.float32
    row_bytes = 4 * max(k, axes * (1 + is_wide))
    check_binding(chosen, max(POINT_BYTES, 8 * axes * is_wide) * (len(samples) + LEAF), "knn: points")

    if isinstance(samples, Array):
        check_binding(chosen, row_bytes * len(asked), "knn: targets")
        if isinstance(asked, np.ndarray) and largest > LARGEST_FLOAT:
            raise ArgumentError(f"knn: targets: {largest:g} is past the range of the points' float32")
        on_device = asked if isinstance(asked, Array) else chosen.array(asked.astype(np.float32))
        return in_one_plan(chosen, _search, samples, None if asked is samples else on_device, k, Varying(reach))
    assert isinstance(asked, np.ndarray)
    exponent = _TOP_EXPONENT - int(np.frexp(largest)[1]) if is_wide or largest < _SMALL else 0
    with np.errstate(over="ignore"):
        reach = float(np.ldexp(reach, exponent))
    centre = _centre(samples, exponent) if is_wide else None
    tree = Tree(_rows(samples, centre, exponent, chosen), axes)
    search = tree.nearest if is_wide else tree.nearest_at_any_scale
    distances, indices = (result_array(chosen, (len(asked), k), dtype) for dtype in (np.float32, np.int32))
    step = min(largest_binding(chosen), chosen.limits.memory_bytes // 8) // row_bytes
    for start in range(0, len(asked), step):
        part = slice(start, start + step)
        is_all_points = asked is samples and step >= len(asked)
        results = search(tree.points if is_all_points else _rows(asked[part], centre, exponent, chosen), k, reach)
        for result, host in zip(results, (distances, indices), strict=True):
            result.numpy(out=host[part])
    if is_wide:
        _check_told_apart(samples, asked, distances, indices, exponent, largest)
    return Neighbors(scaled_back(distances, exponent), indices)


def _search(points: Array, targets: Array | None, k: int, reach: Varying) -> Neighbors:
    """No targets stand for the points themselves."""
    tree = Tree(points, points.shape[1])
    return Neighbors(*tree.nearest_at_any_scale(points if targets is None else targets, k, reach))


def _check(points: np.ndarray | Array, what: str) -> float:
    """Gives the largest coordinate, of points on the host."""
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3:
        raise ArgumentError(f"{what}: expected shape (N, 2) or (N, 3), or (N, 1) on a line, got {points.shape}")
    if points.dtype != np.float32 if isinstance(points, Array) else points.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{what}: expected real numbers, on a device as float32, got {points.dtype}")
    if isinstance(points, Array) or not points.size:
        return 0
    most = float(np.finfo(np.float32 if points.dtype.itemsize <= 4 else np.float64).max) / 4  # so a distance fits
    if not (largest := max(-float(points.min()), float(points.max()))) < most:
        row = np.flatnonzero(~(np.abs(points.astype(np.float64)) < most).all(axis=1))[0]
        raise ArgumentError(f"{what}: expected finite numbers within ±{most:.2g}, got {points[row]} in row {row}")
    return largest


def _has_any_below(coordinates: np.ndarray, size: float) -> bool:
    """Whether one that is not 0 is smaller than that."""
    return bool(coordinates[(coordinates < size) & (coordinates > -size)].any())


def _centre(points: np.ndarray, exponent: int) -> np.ndarray:
    """The median as float32 holds it once scaled, but 0 on an axis where it would cost tiny coordinates digits."""
    median = np.median(points[:: ceil_div(len(points), 1000)].astype(np.float64), axis=0)
    drowns = [_has_any_below(axis, abs(middle) * 2.0**-24) for axis, middle in zip(points.T, median, strict=True)]
    scaled = np.ldexp(np.where(drowns, 0, median), exponent).astype(np.float32)
    return np.ldexp(scaled.astype(np.float64), -exponent)


def _rows(points: np.ndarray, centre: np.ndarray | None, exponent: int, device: Device) -> Array:
    """Points as the tree takes them, times 2**exponent: as float32, or else from a centre and with remainders."""
    if centre is not None:
        return located(lent(device, points.astype(np.float64, copy=False)), device.array(frame_of(centre, exponent)))
    narrow = points.astype(np.float32, copy=False)
    return lent(device, np.ldexp(narrow, exponent) if exponent else narrow)


def _check_told_apart(
    points: np.ndarray, targets: np.ndarray, distances: np.ndarray, indices: np.ndarray, exponent: int, largest: float
) -> None:
    """Refuse a neighbour that is too near for its squared distance to fit float32, at the scale of the largest
    coordinate. Two float64 can differ by so little only if both are tiny."""
    if not any(_has_any_below(each, np.ldexp(LEAST_DISTANCE, 53 - exponent)) for each in (points, targets)):
        return
    rows, columns = np.nonzero(distances < LEAST_DISTANCE)
    neighbors = indices[rows, columns]
    gaps = np.abs(points[neighbors].astype(np.float64) - targets[rows]).max(axis=1, initial=0)
    if len(lost := np.flatnonzero((gaps > 0) & (gaps < np.ldexp(LEAST_DISTANCE, -exponent)))):
        raise ArgumentError(
            f"knn: point {neighbors[lost[0]]} lies about {gaps[lost[0]]:.1g} from target {rows[lost[0]]}, which is too "
            f"near to measure beside a coordinate of {largest:.1g}; search the tiny cluster apart from the far points"
        )
