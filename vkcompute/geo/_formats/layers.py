"""Estimates as the writers take them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vkcompute.scaling import pieces

if TYPE_CHECKING:
    from vkcompute.geo import Grid

Box = tuple[range, ...]  # of the points, or of a grid's cells with the axes as files have them: z, y, x
Put = Callable[[Box, Sequence[np.ndarray]], None]  # takes each layer's values in a box


@dataclass(frozen=True, eq=False)
class Layers:
    """Named arrays, each of a grid's shape or with an entry for each of some points. NaN is empty."""

    where: "Grid | np.ndarray"
    arrays: Mapping[str, np.ndarray]
    crs: str | None = None
    title: str = ""
    samples: np.ndarray | None = None  # their points, for a map to mark

    @staticmethod
    def empty(where: "Grid | np.ndarray", names: Iterable[str]) -> dict[str, np.ndarray]:
        """Arrays that take no memory, for layers whose values come a box at a time."""
        return dict.fromkeys(
            names, np.broadcast_to(np.nan, len(where) if isinstance(where, np.ndarray) else where.shape)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """Along the axes of a `Box`."""
        return (len(self.where),) if isinstance(self.where, np.ndarray) else self.where.shape[::-1]

    @property
    def axes(self) -> str:
        return "xyz"[: self.where.shape[1] if isinstance(self.where, np.ndarray) else len(self.where.shape)]

    @property
    def grid(self) -> "Grid":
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
        return self.where._points(list(box[::-1]), x_last=True).reshape(-1, len(box))


def runs(shape: tuple[int, ...], most: int) -> list[Box]:
    """Boxes of at most so many cells, each of which starts in C order where the one before ends."""
    return [piece.core for piece in pieces.plan(shape, [0] * len(shape), max(most, 1), most)]


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
