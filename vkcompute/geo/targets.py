"""The places to estimate, taken piece by piece, and the results that they gather."""

import copy
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.arguments import Progress, check_memory, limit, reporter, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.geo._input import NO_DATA, columns_of, is_missing, placed
from vkcompute.geo._samples import SampleSet
from vkcompute.geo.types import Grid
from vkcompute.operations import Tunable, largest_binding
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

STATUS = glsl_numbers("geo/sites.glsl")  # ESTIMATED, EMPTY or DOUBTFUL
FARTHEST = 1e17  # in the device's unit: a distance whose square, and one over that, float32 holds with room to spare
_SIZES_ON_A_DEVICE = 1e-30, 1e33  # of results that float32 holds with all their digits
_MOST_AT_ONCE = Tunable(1 << 20, on_cpu=1 << 15)  # whatever the operation


class Neighborhood(NamedTuple):
    most: int | None  # None for all samples
    fewest: int
    radius: float

    @classmethod
    def of(cls, neighbors: Any, fewest: Any, radius: Any, largest: int, what: str) -> "Neighborhood":
        most = None if neighbors is None else whole_number(neighbors, 1, largest, f"{what}: neighbors")
        reach = limit(radius, f"{what}: radius")
        return cls(most, whole_number(fewest, 1, most or largest, f"{what}: min_neighbors"), reach)


class Targets:
    """Results are float64 on the host or, if the samples' points or the targets are on the device, float32 there."""

    def __init__(self, given: Any, samples: SampleSet, results: int, external: Any = None, missing: Any = None) -> None:
        what, self._samples, self._first = samples.what, samples, 0
        self._places = given if isinstance(given, Grid) else placed(given, samples.device, f"{what}: targets")[0]
        shape = (*given.shape, len(given.shape)) if isinstance(given, Grid) else self._places.shape
        if shape[-1:] != (samples.axes,):
            raise ArgumentError(
                f"{what}: targets: expected {samples.axes} coordinates each, as the points have, got shape {shape}"
            )
        if isinstance(self._places, Array) and self._places.dtype not in (np.float32, np.float64):
            raise ArgumentTypeError(
                f"{what}: targets: expected float32 or float64 on a device, got {self._places.dtype}"
            )
        self.shape, self.count = shape[:-1], math.prod(shape[:-1])
        self.is_on_device = samples.is_on_device or isinstance(self._places, Array)
        if not isinstance(self._places, Grid):
            self._places = self._places.reshape(self.count, samples.axes)
        if not self.is_on_device:
            check_memory(8 * results * self.count, f"{what}: the results at {self.count:,} targets", "give chunks")
        self.check_size(max(abs(samples.means[0]), samples.deviations[0]), "values")
        empty = functools.partial(samples.device.empty, dtype=np.float32) if self.is_on_device else np.empty
        self._results = [empty(self.count) for _ in range(results)]
        found = np.empty((self.count, 0)) if external is None else columns_of(external, self.shape, f"{what}: external")
        if found.shape[1] != (variables := samples.columns.shape[1] - 1):
            raise ArgumentError(
                f"{what}: external: the samples have {variables} variables, and the targets {found.shape[1]}"
            )
        self.externals = np.where(is_missing(found, missing, what), np.nan, found) if variables else found

    def check_size(self, size: float, name: str) -> None:
        """Refuse to leave results of about that size on the device, if float32 cannot hold them."""
        if self.is_on_device and not _SIZES_ON_A_DEVICE[0] < size < _SIZES_ON_A_DEVICE[1]:
            raise ArgumentError(
                f"{self._samples.what}: {name} of about {size:.1g} do not fit the float32 that is left on a device; "
                "scale them, or give the points and targets on the host"
            )

    def check_near(self, piece: slice, empty_rows: np.ndarray) -> None:
        """Refuse a target that was left empty only because float32 cannot square its distance from the samples."""
        if not len(empty_rows):
            return
        samples, places = self._samples, np.asarray(self.places(piece))[empty_rows]
        places = places[(np.abs(places) < NO_DATA).all(axis=1)]
        if len(far := places[np.abs(places - samples.centre).max(axis=1) > FARTHEST / 2 / samples.scale]):
            raise ArgumentError(
                f"{samples.what}: targets: {far[0]} is too far from samples that span about {samples.spread:.1g}; "
                "are they in the same unit?"
            )

    def piece(self, samples: SampleSet, rows: range, results: Sequence[np.ndarray]) -> "Targets":
        """Some of them, for the samples on one device of a team."""
        piece = copy.copy(self)
        piece._samples, piece._first, piece.count, piece._results = samples, rows.start, len(rows), list(results)
        piece.externals = self.externals[rows.start : rows.stop]
        return piece

    @property
    def units(self) -> dict[str, float]:
        """For the shaders. On the host, the units are put back in float64."""
        means, deviations = (self._samples.means, self._samples.deviations) if self.is_on_device else ([0], [1])
        return {"value_scale": deviations[0], "value_shift": means[0]}

    def pieces(self, row_bytes: int, progress: Progress | None, most: int) -> Iterator[slice]:
        device, what = self._samples.device, self._samples.what
        room = min(largest_binding(device), device.limits.memory_bytes // 8) // max(row_bytes, 24)
        step = max(min(room, most, _MOST_AT_ONCE.value_on(device)), 1)
        for start in range(0, self.count, step):
            reporter(progress, what)(f"{what} on {device.id}", start, self.count)
            yield slice(start, min(start + step, self.count))

    def places(self, piece: slice) -> np.ndarray | Array:
        piece = slice(self._first + piece.start, self._first + piece.stop)
        return self._places._centres(piece) if isinstance(self._places, Grid) else self._places[piece]

    def store(self, piece: slice, results: Array, status: Array, reach: float, variance_unit: float = 1) -> np.ndarray:
        """Keep what a shader made of the samples within `reach`, in the device's unit, and give the places in the
        piece that it doubted."""
        statuses = status.numpy()
        special = np.flatnonzero(statuses != STATUS.ESTIMATED)
        if reach > FARTHEST:
            self.check_near(piece, special[statuses[special] == STATUS.EMPTY])
        for number, whole in enumerate(self._results):
            if isinstance(whole, Array):
                whole[piece] = results[number]
            else:
                unit = variance_unit if number else self._samples.deviations[0]
                np.multiply(results[number].numpy(), unit, out=whole[piece], dtype=np.float64)
        if not self.is_on_device:
            self._results[0][piece] += self._samples.means[0]
            hits = special[statuses[special] >= 0]
            self._results[0][piece][hits] = self._samples.columns[statuses[hits], 0]
        return special[statuses[special] == STATUS.DOUBTFUL]

    def amend(self, piece: slice, rows: np.ndarray | slice, *results: np.ndarray) -> None:
        """Put in what the host made."""
        for whole, result in zip(self._results, results, strict=True):
            part = np.asarray(whole[piece])
            part[rows] = result
            if isinstance(whole, Array):
                whole[piece] = part

    def results(self) -> list[Any]:
        return [whole.reshape(self.shape) for whole in self._results]
