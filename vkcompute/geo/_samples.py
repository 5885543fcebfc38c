"""Samples made ready for a device: complete, distinct, and in units that suit float32."""

import copy
import functools
import math
from typing import Any

import numpy as np

from vkcompute.base.wording import warn
from vkcompute.errors import ArgumentError
from vkcompute.geo._input import NO_DATA, columns_of, is_missing, numbers, placed
from vkcompute.geo.types import DataWarning, DegreesWarning
from vkcompute.operations import check_binding, device_among
from vkcompute.primitives.tree import LEAF, Tree, located
from vkcompute.runtime import Array, Device, DeviceLike
from vkcompute.runtime.internals import refuse_if_recording

_PROBED = 4096  # samples, from which the units are taken
_SCALED_AT_ONCE = 1 << 14  # rows, whose float64 stays in the cache
_ALIKE = 1e-12  # a deviation over its mean that is only rounding
LEAST_UNIT = 1e-290  # of length or of the variogram, below which float64 has no room for its fractions
_SIZE_EXPONENT = 10  # the samples span about 2 to this power, in the device's unit


def check_shapes(points: np.ndarray, values: np.ndarray, what: str) -> None:
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ArgumentError(f"{what}: points: expected shape (N, 2) or (N, 3), got {points.shape}")
    if values.shape != (len(points),):
        raise ArgumentError(
            f"{what}: values: expected one for each of {len(points):,} points, got shape {values.shape}"
        )


def _largest(array: np.ndarray) -> float:
    """The greatest size among its numbers, or NaN if one is that."""
    return float(np.maximum(-array.min(initial=0), array.max(initial=0)))


def _mean_and_deviation(column: np.ndarray, largest: float) -> tuple[float, float]:
    """The deviation is never 0, nor so small that a value would overflow float32 in that unit."""
    exponent = int(np.frexp(largest)[1])  # the squares are taken of numbers near 1
    probed = np.ldexp(column[:: len(column) // _PROBED + 1].astype(np.float64), -exponent)
    mean, deviation = float(probed.mean()), float(probed.std())
    if deviation <= _ALIKE:
        deviation = float(np.ldexp(column.astype(np.float64), -exponent).std())
    if deviation <= _ALIKE * abs(mean):
        deviation = abs(mean) or 1
    return math.ldexp(mean, exponent), math.ldexp(deviation, exponent) or largest


class SampleSet:
    """`points` and `columns` (the values, and then any external drifts) are on the host as they were given. On the
    device, a place is `(point - centre) * scale`, and a column is `(column - means) / deviations`.

    `groups` has the place here of each sample that was given, or -1 for one that was dropped. `targets` bear only on
    the choice of the device. `what` names the caller in messages.
    """

    def __init__(
        self, points: Any, values: Any, external: Any, missing: Any, device: DeviceLike, what: str, targets: Any = None
    ) -> None:
        given, self.device = placed(points, device_among(device, points, targets, values), f"{what}: points")
        if isinstance(targets, Array) and not isinstance(given, Array):
            self.device = placed(targets, device, f"{what}: targets")[1]
        self.what, self.is_on_device = what, isinstance(given, Array)
        refuse_if_recording(self.device, f"check the samples for {what}")
        self.points = numbers(given, f"{what}: points")
        self.columns = numbers(placed(values, self.device, f"{what}: values")[0], f"{what}: values")
        check_shapes(self.points, self.columns, what)
        count, self.axes = self.points.shape
        self.columns = self.columns[:, None]
        if external is not None:
            self.columns = np.column_stack([self.columns, columns_of(external, (count,), f"{what}: external")])
        check_binding(self.device, max(8 * self.axes, 4 * self.columns.shape[1]) * (count + LEAF), f"{what}: points")

        sizes = [_largest(column) for column in self.columns.T]
        is_complete = count and missing is None and np.max([_largest(self.points), *sizes]) < NO_DATA
        dropped = 0 if is_complete else self._drop(missing, what)
        self._locate(what)
        merged, inexact = self._merge(what)
        notes = [f"{dropped:,} of {count:,} samples had a missing value and were dropped"] if dropped else []
        notes += [f"{merged:,} samples lay on others and were merged with them, by their mean"] if merged else []
        if inexact:
            notes.append(
                f"{inexact:,} of those lay only too near to tell apart, for samples that span {self.spread:.1g}: "
                "if their distances matter, leave out the far samples"
            )
        if notes:
            warn("; ".join(notes), DataWarning)
            sizes = [_largest(column) for column in self.columns.T]
        self.means, self.deviations = np.array(list(map(_mean_and_deviation, self.columns.T, sizes))).T
        self._warn_of_degrees()

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def groups(self) -> np.ndarray:
        return np.arange(len(self))

    @property
    def spread(self) -> float:
        """About how far most samples lie from their centre."""
        return 2.0**_SIZE_EXPONENT / self.scale

    def on(self, device: Device) -> "SampleSet":
        """The same samples, with a tree on another device."""
        other = copy.copy(self)
        other.device = device
        other.tree = Tree(other.sites(self.points), self.axes)
        return other

    def scaled(self, columns: np.ndarray, first: int = 0) -> Array:
        """Columns from the `first` on, in the device's units."""
        result = np.empty(columns.shape, np.float32)
        with np.errstate(over="ignore"):  # a device doubts a system with an infinite entry
            for start in range(0, len(columns), _SCALED_AT_ONCE):
                rows = slice(start, start + _SCALED_AT_ONCE)
                result[rows] = (columns[rows] - self.means[first:]) / self.deviations[first:]
        return self.device.array(result)

    def sites(self, points: np.ndarray | Array) -> Array:
        return located(self.device.array(points), self.centre, self._exponent)

    def _drop(self, missing: Any, what: str) -> int:
        gaps = is_missing(self.points, None, what), is_missing(self.columns, missing, what)
        kept = np.logical_not(np.concatenate(gaps, axis=1).any(axis=1))
        if not kept.any():
            raise ArgumentError(
                f"{what}: none of the {len(self):,} samples has both a place and a value; "
                f"NaN, and numbers of {NO_DATA:g} or more in size, count as missing"
            )
        self.points, self.columns = self.points[kept], self.columns[kept]
        self.groups = np.where(kept, kept.cumsum() - 1, -1)
        return len(self.groups) - len(self)

    def _locate(self, what: str) -> None:
        probed = self.points[:: len(self) // _PROBED + 1].astype(np.float64)
        middle = np.median(probed, axis=0)
        size = np.quantile(np.abs(probed - middle).max(axis=1), 0.9) or np.abs(self.points - middle).max() or 1.0
        if size < LEAST_UNIT:
            raise ArgumentError(f"{what}: points: they span about {size:.1g}, too little to work with; scale them")
        self._exponent = _SIZE_EXPONENT - int(np.frexp(size)[1])
        self.scale = 2.0**self._exponent
        self.centre = (middle * self.scale).astype(np.float32).astype(np.float64) / self.scale
        self.tree = Tree(self.sites(self.points), self.axes)

    def _merge(self, what: str) -> tuple[int, int]:
        """Gives how many samples were merged with others, and how many of those were not at just the same place."""
        firsts = self.tree.twins().numpy()
        is_first = firsts == np.arange(len(self), dtype=np.int32)
        if is_first.all():
            return 0, 0
        if (firsts < 0).any():
            raise ArgumentError(f"{what}: points: {self.points[firsts.argmin()]} is absurdly far from the others")
        groups = (is_first.cumsum() - 1)[firsts]
        self.columns = np.column_stack([np.bincount(groups, each) / np.bincount(groups) for each in self.columns.T])
        self.groups = np.where(self.groups < 0, -1, groups[self.groups])
        inexact = np.count_nonzero((self.points != self.points[firsts]).any(axis=1))
        self.points = self.points[is_first]
        self._locate(what)
        return len(is_first) - len(self), int(inexact)

    def _warn_of_degrees(self) -> None:
        """Places within the bounds of degrees, and on some axis further from 0 than from each other."""
        probed = self.points[:: len(self) // _PROBED + 1, :2]
        low, high = np.abs(probed).min(axis=0), np.abs(probed).max(axis=0)
        is_apart = (low > np.maximum(np.ptp(probed, axis=0), 1)).any()
        if high.min() <= 90 and high.max() <= 360 and is_apart and (probed % 0.5).any():
            warn(
                "the coordinates look like longitude and latitude, but distances are taken on a plane and in "
                "their unit: project them first, to UTM for example. If they are lengths, nothing is wrong",
                DegreesWarning,
            )
