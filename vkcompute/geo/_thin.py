"""Thinning a scan to its ground."""

from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.errors import ArgumentError
from vkcompute.geo._input import NO_DATA, numbers, placed
from vkcompute.geo.types import sizes_of
from vkcompute.operations import ChosenForm, largest_binding, operation
from vkcompute.primitives import argsort, compact, sort
from vkcompute.primitives.rows import gather
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike


@overload
def thin(points: Array, cell: ArrayLike, *, device: DeviceLike = ...) -> Array: ...
@overload
def thin(points: ArrayInput, cell: ArrayLike, *, device: DeviceLike = ...) -> np.ndarray: ...
def thin(points: ArrayInput, cell: ArrayLike, *, device: DeviceLike = None) -> np.ndarray | Array:
    """The indices, ascending, of the lowest of points of shape (N, 3) in each cell of x and y.

    The cells' edges are at whole multiples of `cell`. Of equally low points the first is kept, and none that has a NaN.
    """
    given, chosen = placed(points, device, "thin: points")
    host, sizes = numbers(given, "thin: points"), sizes_of(cell, 2, "thin: cell")
    if host.ndim != 2 or host.shape[1] != 3:
        raise ArgumentError(f"thin: points: expected shape (N, 3), got {host.shape}")
    kept = np.flatnonzero((np.abs(host) < NO_DATA).all(axis=1))
    if len(kept):
        x, y = (np.floor(host[kept, axis] / sizes[axis]) for axis in range(2))
        if not (count := (np.ptp(x) + 1) * (np.ptp(y) + 1)) < 2**32:
            raise ArgumentError(f"thin: cell: {cell!s} gives {count:.3g} cells, and the most is 2³²; take larger ones")
        cells = ((x - x.min()) * (np.ptp(y) + 1) + y - y.min()).astype(np.uint32)
        kept = kept[_lowest(cells, host[kept, 2], chosen)]
    return chosen.array(kept.astype(np.int32)) if isinstance(given, Array) else kept


def _order_of(heights: np.ndarray, device: Device) -> Array:
    """A stable order. Float64 is sorted by the two halves of its bits, since rounding would make heights equal."""
    if heights.dtype == np.float32:
        return argsort(device.array(heights))
    sizes = np.abs(heights).view(np.int64)
    keys = np.where(heights < 0, -sizes, sizes)
    order = argsort(device.array((keys & 0xFFFFFFFF).astype(np.uint32)))
    return sort(gather(device.array((keys >> 32).astype(np.int32)), order), order)[1]


def _lowest(cells: np.ndarray, heights: np.ndarray, device: Device) -> np.ndarray:
    """More points than fit a binding are halved: by their cells, or if they share one, as they come."""
    if 4 * len(cells) > largest_binding(device):
        is_early = cells <= (int(cells.min()) + int(cells.max())) // 2
        is_one_cell = is_early.all()
        if is_one_cell:
            is_early[(len(cells) + 1) // 2 :] = False
        halves = np.flatnonzero(is_early), np.flatnonzero(~is_early)
        found = np.sort(np.concatenate([half[_lowest(cells[half], heights[half], device)] for half in halves]))
        return found[_lowest(cells[found], heights[found], device)] if is_one_cell else found
    order, is_first = _by_cell(device.array(cells), _order_of(heights, device))
    return sort(compact(order, is_first)).numpy()


@operation("geo/firsts")
def _by_cell(form: ChosenForm, cells: Array, order: Array) -> tuple[Array, Array]:
    """The order sorted by cell, which keeps it within each, and a flag for the first of each cell."""
    keys, order = sort(gather(cells, order), order)
    is_first = form.device.empty(len(keys), np.uint32)
    form.kernel()(len(keys), keys, is_first, count=len(keys))
    return order, is_first
