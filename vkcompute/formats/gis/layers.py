"""Estimates as the writers take them."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vkcompute.base.integers import ceil_div

Box = tuple[range, ...]  # of the points, or of a grid's cells with the axes as files have them: z, y, x
Put = Callable[[Box, Sequence[np.ndarray]], None]  # takes each layer's values in a box


class Grid(Protocol):
    """Cells along x, y and perhaps z. Cell `[i, j]` has its centre at `origin + (i, j) * cell`."""

    @property
    def origin(self) -> tuple[float, ...]: ...
    @property
    def cell(self) -> tuple[float, ...]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


@dataclass(frozen=True, eq=False)
class Layers:
    """Named arrays, each of a grid's shape or with an entry for each of some points. NaN is empty."""

    where: Grid | np.ndarray
    arrays: Mapping[str, np.ndarray]
    crs: str | None = None
    title: str = ""
    samples: np.ndarray | None = None  # their points, for a map to mark

    @staticmethod
    def empty(where: Grid | np.ndarray, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Arrays that take no memory, for layers whose values come a box at a time."""
        shape = len(where) if isinstance(where, np.ndarray) else where.shape
        return dict.fromkeys(names, np.broadcast_to(np.nan, shape))

    @property
    def shape(self) -> tuple[int, ...]:
        """Along the axes of a `Box`."""
        return (len(self.where),) if isinstance(self.where, np.ndarray) else self.where.shape[::-1]

    @property
    def axes(self) -> str:
        return "xyz"[: self.where.shape[1] if isinstance(self.where, np.ndarray) else len(self.where.shape)]

    @property
    def grid(self) -> Grid:
        assert not isinstance(self.where, np.ndarray)
        return self.where

    @property
    def corner(self) -> list[float]:
        """The lowest corner of the grid's first cell."""
        return [float(centre - size / 2) for centre, size in zip(self.grid.origin, self.grid.cell, strict=True)]

    def points(self, box: Box) -> np.ndarray:
        """A row for each. On a grid x runs fastest, then y, then z."""
        if isinstance(self.where, np.ndarray):
            return self.where[slices(box)]
        return centres(self.where, box).reshape(-1, len(box))


def centres(grid: Grid, box: Box) -> np.ndarray:
    """The x, y and z of each cell, in an array whose leading axes are those of the box."""
    points = np.empty((*map(len, box), len(box)))
    indices = np.ix_(*(np.arange(span.start, span.stop) for span in box))
    for axis, along in enumerate(reversed(indices)):
        points[..., axis] = grid.origin[axis] + along * grid.cell[axis]
    return points


def runs(shape: tuple[int, ...], most: int) -> list[Box]:
    """Boxes of at most so many cells, each of which starts in C order where the one before ends."""
    if 0 in shape:
        return []
    spans = []
    for axis, length in enumerate(shape):
        count = ceil_div(length, max(most // math.prod(shape[axis + 1 :]), 1))
        spans.append([range(length * at // count, length * (at + 1) // count) for at in range(count)])
    return list(itertools.product(*spans))


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
