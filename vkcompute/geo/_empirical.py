"""The empirical variogram of samples."""

import math
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, positive_number, real_numbers, reporter, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.geo._samples import LEAST_UNIT, SampleSet
from vkcompute.geo._types import EmpiricalVariogram, NoPairsError
from vkcompute.geo._variogram import rotation
from vkcompute.operations.shipped import has_lanes, kernel, takes_cpu_forms
from vkcompute.primitives._tree import LEAF
from vkcompute.runtime.registry import DeviceLike

_GROUP, _RUN, _BINS_A_LAUNCH, _MOST_BINS = 128, 4096, 16, 256
_PAIRS_A_LAUNCH, _PAIRS_ON_A_CPU = 1 << 32, 1 << 27
_CUTOFF = 0.33333  # of the diagonal, as in gstat
_WIDTHS = 1e-19, 1e34  # of a bin in the device's unit, in which float32 can count a distance


def empirical_variogram(
    points: Any,
    values: Any,
    bins: int = 15,
    cutoff: float | None = None,
    *,
    azimuth: float | None = None,
    dip: float = 0,
    tolerance: float = 22.5,
    missing: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> EmpiricalVariogram:
    """Half the mean squared difference of all pairs, in equal bins up to `cutoff`: by default a third of the diagonal.

    With `azimuth` (degrees clockwise from north) and in 3D `dip`, only pairs within `tolerance` of that line count.
    """
    what = "empirical_variogram"
    bins, cone = whole_number(bins, 1, _MOST_BINS, f"{what}: bins"), positive_number(tolerance, f"{what}: tolerance")
    if azimuth is None and dip:
        raise ArgumentError(f"{what}: dip needs an azimuth too")
    direction = rotation(*real_numbers([azimuth or 0, dip], (2,), f"{what}: azimuth and dip"))[0]
    samples = SampleSet(points, values, None, missing, device, what)
    if len(samples) < 2:
        raise ArgumentError(f"{what}: needs at least 2 distinct samples, got 1")
    if samples.deviations[0] ** 2 < LEAST_UNIT:
        raise ArgumentError(
            f"{what}: values: they vary by about {samples.deviations[0]:.1g}, too little to square; scale them"
        )
    diagonal = math.hypot(*(np.ptp(axis) for axis in samples.points.T))
    width = (_CUTOFF * diagonal if cutoff is None else positive_number(cutoff, f"{what}: cutoff")) / bins
    if not _WIDTHS[0] < width * samples.scale < _WIDTHS[1]:
        raise ArgumentError(
            f"{what}: cutoff: {width * bins:g} is out of all proportion to samples that span about {samples.spread:.1g}"
        )
    least_cosine = 0 if azimuth is None or cone >= 90 else math.cos(math.radians(cone))
    pairs, past_edges, squares = _sums(
        samples, bins, progress, direction=direction, least_cosine=least_cosine, per_bin=1 / (width * samples.scale)
    )
    used = np.flatnonzero(pairs)
    if not len(used):
        along = "" if azimuth is None else " in that direction"
        raise NoPairsError(f"{what}: no pair of samples lies within the cutoff of {width * bins:g}{along}")
    gamma = squares[used] / pairs[used] / 2 * samples.deviations[0] ** 2
    return EmpiricalVariogram(
        (used + past_edges[used] / pairs[used]) * width, gamma, pairs[used].astype(np.int64), azimuth, dip
    )


def _sums(samples: SampleSet, bins: int, progress: Progress | None, **constants: Any) -> np.ndarray:
    device, count, values = samples.device, len(samples), samples.scaled(samples.columns)
    totals = np.zeros((ceil_div(bins, _BINS_A_LAUNCH), _BINS_A_LAUNCH, 3))
    step = max((_PAIRS_A_LAUNCH if device.is_gpu else _PAIRS_ON_A_CPU) // count // _GROUP, 1) * _GROUP
    name, rows = ("cpu/pairs_lanes", 16) if takes_cpu_forms(device) and has_lanes(device) else ("geo/pairs", 1)
    pairs, tree = kernel(device, name), samples.tree  # a group writes `rows` of sums
    buffers = tree.points, values, tree.order, tree.boxes
    constants |= {"count": count, "axes": samples.axes, "first_box": max(tree.leaves * LEAF // _GROUP, 1)}
    for first in range(0, count, step):
        reporter(progress, "empirical_variogram")(f"pairing on {device.id}", first * first // 2, count * count // 2)
        groups, runs = ceil_div(min(step, count - first), _GROUP), ceil_div(min(first + step, count), _RUN)
        sums = device.empty((groups * runs * rows, _BINS_A_LAUNCH, 3), np.float32)
        for number, total in enumerate(totals):
            low = number * _BINS_A_LAUNCH
            where = {"first": first, "first_bin": low, "end_bin": min(low + _BINS_A_LAUNCH, bins)}
            pairs((groups * pairs.shader.group_size[0], runs), *buffers, sums, **where, **constants)
            total += sums.numpy().sum(axis=0, dtype=np.float64)
    return totals.reshape(-1, 3)[:bins].T
