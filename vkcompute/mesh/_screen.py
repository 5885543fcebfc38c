"""Screening: a correction that brings the indicator of a scan to one level at all its points.

Blurring leaves a thin feature lower than a thick body, and a narrow gap higher, so no one level passes through both.
Screened Poisson reconstruction mends that with a term that ties the field to the points. Only the field near them
decides the surface, so here the tie is a local correction, which is refined in a few rounds that need no transform.

A height is measured from the indicator's value outside. It is 1 within a thick body, and a half on its surface.
"""

import math
from typing import NamedTuple

import numpy as np

from vkcompute.mesh._scan import means_of
from vkcompute.operations.shipped import kernel
from vkcompute.runtime.array import Array

_ROUNDS = 3
_WEIGHT_UNIT, _FADING = 2.0**20, 0.25  # the integer for the weight of one sheet; the share under which a mean fades
_FAINTEST = 0.04  # the least height of a surface
_MOST_LOWERED = 0.15  # in a narrow gap. More would open cavities round points that lie within the body.
# A feature that is about a cell thick has points at the first heights. Its surface is put at the second, a little
# outside them, so that it holds a row of samples and stays in one piece.
_THIN_HEIGHTS, _THICKENED_HEIGHTS = (0, 0.2, 0.35), (0, 0.13, 0.35)
_LOW, _LACKING = 0.06, 0.06  # how far a neighbourhood is under the level, and a point of it still short, to be lifted


class Samples(NamedTuple):
    """A field as the first of each pair of floats in a grid, whose samples are `stride` cells apart."""

    grid: Array
    stride: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape[:3]

    def at(self, points: Array) -> np.ndarray:
        """The field at points that are given in cells."""
        values = points.device.empty(len(points), np.float32)
        run = kernel(points.device, "mesh/poisson_probe")
        run(len(points), points, self.grid, values, shape=self.shape, stride=self.stride, count=len(points))
        return values.numpy()


def correction(
    indicator: Samples, level: float, points: Array, neighbors: Array, discs: Array, stride: float
) -> Samples:
    """What to add to the indicator, on nodes that are `stride` cells apart. `points` are in cells."""
    device, count = points.device, len(points)
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(indicator.shape) - 1)
    level_height = level - float(indicator.at(device.array(corners.astype(np.float32))).min())
    shortfalls = np.float32(level) - indicator.at(points)
    usual_shortfalls = means_of(device.array(shortfalls), neighbors).numpy()
    heights = _thickened(level_height - _denoised(shortfalls, usual_shortfalls))
    most_raised = max(level_height - _FAINTEST, 0)
    wanted = (level_height - heights).clip(-_MOST_LOWERED, most_raised).astype(np.float32)

    nodes = [math.ceil((size - 1) / stride) + 1 for size in indicator.shape]
    words = device.empty((*nodes, 2), np.int32)
    result = Samples(words.view(np.float32), stride)
    spread, average = kernel(device, "mesh/screen_spread"), kernel(device, "mesh/screen_means")
    spreading = {"nodes": nodes, "stride": stride, "unit": _WEIGHT_UNIT, "count": count}
    averaging = {"fading": _FADING * _WEIGHT_UNIT, "least": -_MOST_LOWERED, "most": most_raised}
    amounts, lacking = np.zeros_like(wanted), wanted
    for _ in range(_ROUNDS):
        amounts = amounts + lacking
        spread(4 * count, points, discs, device.array(amounts), words.fill(0), lifts=0, **spreading)
        average(math.prod(nodes), words, count=math.prod(nodes), **averaging)
        lacking = wanted - result.at(points)
    # At the foot of a thin feature the body's points outnumber its own, and their mean would leave a gap.
    is_lifted = (usual_shortfalls > _LOW) & (lacking > _LACKING)
    spread(4 * count, points, discs, device.array(wanted * is_lifted), words, lifts=1, **spreading)
    return result


def _denoised(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Values at the points without their noise, which would be copied into the surface. `means` are the neighbours'."""
    scatter = 1.48 * float(np.median(np.abs(values - means))) + 1e-6  # as a standard deviation
    return _significant(means, scatter) + _significant(values - means, 3 * scatter)


def _significant(values: np.ndarray, threshold: float) -> np.ndarray:
    """Values well over the threshold in size stay, and those well under it become 0."""
    ratios = np.square(np.square(values / np.float64(threshold)))
    return values * ratios / (1 + ratios)


def _thickened(heights: np.ndarray) -> np.ndarray:
    return np.where(heights < _THIN_HEIGHTS[-1], np.interp(heights, _THIN_HEIGHTS, _THICKENED_HEIGHTS), heights)
