"""Estimates made a block at a time, in the order of their file."""

from dataclasses import dataclass

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.formats.gis.layers import Box, Grid, centres
from vkcompute.geo._doubts import Doubts
from vkcompute.geo._interpolator import Interpolator


@dataclass(frozen=True)
class Blocks:
    """What all blocks share. It can be sent to a worker."""

    interpolator: Interpolator
    grid: Grid | None

    def __call__(
        self, where: Box | np.ndarray, external: np.ndarray | None, progress: Progress | None = None
    ) -> tuple[list[np.ndarray], Doubts]:
        """At points, or in a box of the grid whose axes, like the results', run z, y, x."""
        if self.grid and not isinstance(where, np.ndarray):
            where = centres(self.grid, where)
        return self.interpolator.at(where, external, progress)
