"""Estimates as the writers take them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vkcompute._tables import rows

if TYPE_CHECKING:
    from vkcompute.geo import Grid


@dataclass(frozen=True, eq=False)
class Layers:
    """Named arrays, each of a grid's shape or with an entry for each of some points. NaN is empty."""

    where: "Grid | np.ndarray"
    arrays: Mapping[str, np.ndarray]
    crs: str | None = None
    title: str = ""
    samples: np.ndarray | None = None  # their points, for a map to mark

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

    def tables(self) -> Iterator[np.ndarray]:
        """Rows of coordinates and values, some at a time. On a grid x runs fastest, then y, then z."""
        flat = [array.ravel("F") for array in self.arrays.values()]
        for part in rows.slices(len(flat[0])):
            if isinstance(self.where, np.ndarray):
                points = self.where[part]
            else:
                cells = np.unravel_index(np.arange(*part.indices(len(flat[0]))), self.where.shape, order="F")
                points = self.where.origin + np.column_stack(cells) * self.where.cell
            yield np.column_stack([points, *(array[part] for array in flat)])


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
