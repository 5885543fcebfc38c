"""What the interpolators take and give."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import real_numbers, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.geo._input import NO_DATA, numbers
from vkcompute.runtime import Array

MOST_CELLS = 2**31 - 1


class LazyArray(Protocol):
    """A Dask array."""

    @property
    def shape(self) -> tuple[float, ...]: ...

    def compute(self, **options: object) -> np.ndarray: ...

    def __array__(self) -> np.ndarray: ...


Results = np.ndarray | Array | LazyArray  # an Array if points or targets are on a device, and lazy with `chunks`


class DataWarning(UserWarning):
    """Something about the samples or the model bears on the result. The message says what was done, or what to do."""


class DegreesWarning(DataWarning):
    """A guess, from the coordinates alone, that they are longitude and latitude."""


class NoPairsError(ArgumentError):
    """No pair of samples falls into a variogram's bins."""


class Estimates(NamedTuple):
    """Both are NaN at a target that was left empty."""

    estimate: Results
    variance: Results


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each sample, estimated from the others. One that was dropped has NaN, and merged ones share their figures."""

    estimate: np.ndarray
    variance: np.ndarray
    residual: np.ndarray  # the value less the estimate
    rmse: float


@dataclass(frozen=True, eq=False)
class EmpiricalVariogram:
    """An entry for each bin that has a pair."""

    distance: np.ndarray  # the pairs' mean
    gamma: np.ndarray
    pairs: np.ndarray
    azimuth: float | None = None
    dip: float = 0.0


@dataclass(frozen=True, init=False)
class Grid:
    """Cells in 2D or 3D, in the order x, y, z. Cell `[i, j]` has its centre at `origin + (i, j) * cell`."""

    origin: tuple[float, ...]
    cell: tuple[float, ...]
    shape: tuple[int, ...]

    def __init__(self, origin: ArrayLike, cell: ArrayLike, shape: Iterable[int]) -> None:
        if not np.iterable(shape) or len(shape := tuple(shape)) not in (2, 3):
            raise ArgumentError(f"Grid: shape: expected two or three counts of cells, got {shape!r:.80}")
        counts = tuple(whole_number(count, 1, MOST_CELLS, "Grid: shape") for count in shape)
        if math.prod(counts) > MOST_CELLS:
            raise ArgumentError(f"Grid: shape: {counts} is over {MOST_CELLS:,} cells; take larger ones")
        object.__setattr__(self, "origin", tuple(real_numbers(origin, (len(counts),), "Grid: origin").tolist()))
        object.__setattr__(self, "cell", tuple(sizes_of(cell, len(counts), "Grid: cell").tolist()))
        object.__setattr__(self, "shape", counts)

    @classmethod
    def covering(cls, points: ArrayLike, cell: ArrayLike) -> "Grid":
        """The fewest cells that hold the finite points, with their edges at whole multiples of `cell`."""
        places = numbers(points, "Grid.covering: points").astype(np.float64, copy=False)
        is_table = places.ndim == 2 and places.shape[1] in (2, 3)
        if not is_table or not (finite := (np.abs(places) < NO_DATA).all(axis=1)).any():
            raise ArgumentError(
                f"Grid.covering: points: expected finite ones of shape (N, 2) or (N, 3), got {places.shape}"
            )
        sizes = sizes_of(cell, places.shape[1], "Grid.covering: cell")
        low, high = np.floor(places[finite].min(axis=0) / sizes), np.ceil(places[finite].max(axis=0) / sizes)
        if not (counts := np.maximum(high - low, 1)).prod() <= MOST_CELLS:
            raise ArgumentError(
                f"Grid.covering: cell: {cell!s} gives {counts.prod():.3g} cells, over {MOST_CELLS:,}; take larger ones"
            )
        return cls((low + 0.5) * sizes, sizes, counts.astype(int))

    def points(self) -> np.ndarray:
        """The centres, of shape `(*shape, axes)`."""
        return self._points(list(map(range, self.shape)))

    def _points(self, box: list[range]) -> np.ndarray:
        points = np.empty((*map(len, box), len(box)))
        for axis, indices in enumerate(np.ix_(*(np.arange(span.start, span.stop) for span in box))):
            points[..., axis] = self.origin[axis] + indices * self.cell[axis]
        return points

    def _centres(self, cells: slice) -> np.ndarray:
        """Of a run of cells in C order."""
        row = math.prod(self.shape[1:])
        if row > cells.stop - cells.start:
            indices = np.unravel_index(np.arange(cells.start, cells.stop), self.shape)
            return self.origin + np.column_stack(indices) * self.cell
        rows = range(cells.start // row, ceil_div(cells.stop, row))
        whole = self._points([rows, *map(range, self.shape[1:])]).reshape(-1, len(self.shape))
        return whole[cells.start - rows.start * row : cells.stop - rows.start * row]


def sizes_of(size: Any, axes: int, what: str) -> np.ndarray:
    if ((sizes := real_numbers(size, (axes,), what)) <= 0).any():
        raise ArgumentError(f"{what}: expected sizes above 0, got {size}")
    return sizes
