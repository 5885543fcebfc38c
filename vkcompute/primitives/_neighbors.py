"""Exact nearest neighbours."""

from typing import Any, NamedTuple

import numpy as np

from vkcompute._arguments import limit, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.primitives._tree import LEAF, POINT_BYTES, Tree, located
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.placement import beside, place
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.shipped import check_binding, largest_binding

_MOST_NEIGHBORS = 256
_LARGEST = 1e18  # a coordinate whose square float32 still holds
_SMALL = 1e-6  # coordinates that are all smaller are scaled up, or their differences' squares might vanish


class Neighbors(NamedTuple):
    """A row for each target, nearest first. A neighbour that is missing has the distance inf and the index -1."""

    distance: Any  # float32
    index: Any  # int32


def knn(
    points: Any, targets: Any, k: int, *, max_distance: float | None = None, device: DeviceLike = None
) -> Neighbors:
    """The `k` nearest of `points` for each of `targets`, both of shape (N, 2) or (N, 3).

    Of points that are equally far, the first is taken. Host arrays of float64 keep their precision, however far they
    are from the origin.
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
        on_device = asked if isinstance(asked, Array) else chosen.array(asked.astype(np.float32))
        return Neighbors(*Tree(samples, axes).nearest(on_device, k, reach))
    assert isinstance(asked, np.ndarray)
    if 0 < largest < _SMALL:
        exponent = -int(np.frexp(largest)[1])
        with np.errstate(over="ignore"):
            reach = float(np.ldexp(reach, exponent))
        distance, index = knn(
            np.ldexp(samples, exponent), np.ldexp(asked, exponent), k, max_distance=reach, device=chosen
        )
        return Neighbors(np.ldexp(distance, -exponent), index)
    centre = np.median(samples[:: -(-len(samples) // 1000)], axis=0).astype(np.float32) if is_wide else None
    tree = Tree(_rows(samples, centre, chosen), axes)
    found = Neighbors(np.empty((len(asked), k), np.float32), np.empty((len(asked), k), np.int32))
    step = min(largest_binding(chosen), chosen.limits.memory_bytes // 8) // row_bytes
    for start in range(0, len(asked), step):
        part = slice(start, start + step)
        is_all_points = asked is samples and step >= len(asked)
        results = tree.nearest(tree.points if is_all_points else _rows(asked[part], centre, chosen), k, reach)
        for result, host in zip(results, found, strict=True):
            result._download(host[part])
    return found


def _check(points: np.ndarray | Array, what: str) -> float:
    """Gives the largest coordinate, of points on the host."""
    if points.ndim != 2 or not 1 <= points.shape[1] <= 3:
        raise ArgumentError(f"{what}: expected shape (N, 2) or (N, 3), or (N, 1) on a line, got {points.shape}")
    if points.dtype != np.float32 if isinstance(points, Array) else points.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{what}: expected real numbers, on a device as float32, got {points.dtype}")
    if isinstance(points, Array) or not points.size:
        return 0
    if not (largest := max(-float(points.min()), float(points.max()))) < _LARGEST:
        row = np.flatnonzero(~(np.abs(points.astype(np.float64)) < _LARGEST).all(axis=1))[0]
        raise ArgumentError(f"{what}: expected finite numbers within ±{_LARGEST:g}, got {points[row]} in row {row}")
    return largest


def _rows(points: np.ndarray, centre: np.ndarray | None, device: Device) -> Array:
    """Points as the tree takes them: float32 as it is, and anything wider from a centre and with remainders."""
    on_device = device.array(points.astype(np.float32 if centre is None else np.float64, copy=False))
    return on_device if centre is None else located(on_device, centre)
