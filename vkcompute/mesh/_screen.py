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
from vkcompute.operations import ChosenForm, operation
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

_ROUNDS = 3
_WEIGHT_UNIT, _FADING = 2.0**20, 0.25  # the integer for the weight of one sheet; the share under which a mean fades
_FAINTEST = 0.04  # the least height of a surface
_MOST_LOWERED = 0.15  # in a narrow gap. More would open cavities round points that lie within the body.
# A feature that is about a cell thick has points at the first heights. Its surface is put at the second, a little
# outside them, so that it holds a row of samples and stays in one piece.
_THIN_HEIGHTS, _THICKENED_HEIGHTS = (0, 0.2, 0.35), (0, 0.13, 0.35)


class Samples(NamedTuple):
    """A field as the first of each pair of floats in a grid, whose samples are `stride` cells apart."""

    grid: Array
    stride: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.grid.shape[:3]


@operation("mesh/poisson_probe")
def values_at(form: ChosenForm, field: Samples, points: Array) -> Array:
    """`points` are in cells."""
    values = form.device.empty(len(points), np.float32)
    form.kernel()(len(points), points, field.grid, values, shape=field.shape, stride=field.stride, count=len(points))
    return values


def correction(
    indicator: Samples, values: np.ndarray, level: float, points: Array, neighbors: Array, discs: Array, stride: float
) -> Samples:
    """What to add to the indicator, which has `values` at the points, on nodes that are `stride` cells apart."""
    device, corners = points.device, np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(indicator.shape) - 1)
    outside = values_at(indicator, device.array(corners.astype(np.float32)))
    shortfalls = np.float32(level) - values
    usual_shortfalls = means_of(device.array(shortfalls), neighbors)
    level_height = level - float(outside.numpy().min())
    heights = _thickened(level_height - _denoised(shortfalls, usual_shortfalls.numpy()))
    most_raised = max(level_height - _FAINTEST, 0)
    wanted = device.array((level_height - heights).clip(-_MOST_LOWERED, most_raised).astype(np.float32))
    nodes = [math.ceil((size - 1) / stride) + 1 for size in indicator.shape]
    result = Samples(device.empty((*nodes, 2), np.float32), stride)
    _fit(points, discs, wanted, usual_shortfalls, result, most_raised)
    return result


@operation("mesh/screen_spread")
def _fit(
    form: ChosenForm, points: Array, discs: Array, wanted: Array, usual: Array, result: Samples, most: float
) -> None:
    """Give `result` about the `wanted` values at the points. `usual` is their neighbours' mean shortfall."""
    count, node_count = len(points), math.prod(result.shape)
    words, amounts = result.grid.view(np.int32), wanted.copy()
    spread, average, revise = (form.kernel(f"mesh/screen_{name}") for name in ("spread", "means", "amounts"))
    invocations = glsl_numbers("mesh/screen_spread.comp").PARTS * count
    constants = {"nodes": result.shape, "stride": result.stride, "unit": _WEIGHT_UNIT, "count": count}
    for number in range(1, _ROUNDS + 1):
        spread(invocations, points, discs, amounts, words.fill(0), lifts=0, **constants)
        average(node_count, words, count=node_count, fading=_FADING * _WEIGHT_UNIT, least=-_MOST_LOWERED, most=most)
        revise(count, wanted, values_at(result, points), usual, amounts, count=count, lifts=int(number == _ROUNDS))
    # At the foot of a thin feature the body's points outnumber its own, and their mean would leave a gap.
    spread(invocations, points, discs, amounts, words, lifts=1, **constants)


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
