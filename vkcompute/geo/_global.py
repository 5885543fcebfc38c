"""Kriging from all samples."""

import functools
import math
from collections.abc import Callable

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.geo._factor import DeviceFactor, Factor, HostFactor
from vkcompute.geo._input import is_missing
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.geo._targets import Targets

_PROBES = 6  # random vectors, whose products with a solution tell its length
_LONGEST_WEIGHTS = 20  # of a target whose variance float32 could give
_LARGE_JOB = 2e11  # the samples squared, times the targets


class _Solver:
    """Generalized least squares on a factor. The fixed vectors are the values, the drift's terms and the probes."""

    def __init__(self, samples: SampleSet, system: System, factor: Factor) -> None:
        self._samples, self._system, self.factor = samples, system, factor
        points = samples.points.astype(np.float64)
        self._centre, sides = points.mean(axis=0), np.ptp(points, axis=0)
        self._size = np.maximum(sides, 1e-5 * (sides.max() or 1))  # a side that is only rounding must stay singular
        self._mean = samples.means[0] if system.mean is None else system.mean
        self._values = (samples.columns[:, 0].astype(np.float64) - self._mean) / samples.deviations[0]
        terms = self._terms(samples.points, samples.columns[:, 1:], False)
        factor.fix(
            np.column_stack(
                [self._values, terms, np.random.default_rng(0).choice([-1.0, 1.0], (len(samples), _PROBES))]
            )
        )
        values, drifts, probes = np.split(factor.vectors, [1, -_PROBES], axis=1)
        gram = drifts.T @ drifts
        is_sound = np.isfinite(factor.vectors).all() and (not gram.size or np.linalg.cond(gram) < 1e12)
        self._inverse = np.linalg.inv(gram) if is_sound else np.full(gram.shape, np.nan)
        self._coefficients = self._inverse @ drifts.T @ values[:, 0]
        self._probed_drifts = probes.T @ drifts
        duals = probes.T @ values[:, 0] - self._probed_drifts @ self._coefficients
        growth = 4 + 0.6 * len(samples) ** (1 / 3)  # of rounding in a solve: about twice the most that was measured
        self._residuals = values[:, 0] - drifts @ self._coefficients
        self._step = growth * factor.rounding * 2 * factor.offsets.max() if is_sound else np.nan
        self._dual_length = np.sqrt(np.mean(duals**2)) + np.abs(self._coefficients).sum()

    def _terms(self, places: np.ndarray, externals: np.ndarray, is_target: bool) -> np.ndarray:
        scaled = (externals - self._samples.means[1:]) / self._samples.deviations[1:]
        return self._system.terms(places - self._centre, scaled, self._size, is_target)

    def _parts(self, dots: np.ndarray, terms: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's product with the dual weights, its square less the drift's part, and its weights' length."""
        unmet = terms - dots[1 : -1 - _PROBES]
        multipliers = self._inverse @ unmet
        lengths = np.sqrt(np.mean((dots[-1 - _PROBES : -1] + self._probed_drifts @ multipliers) ** 2, axis=0))
        return dots[0] + self._coefficients @ unmet, dots[-1] - (unmet * multipliers).sum(axis=0), lengths

    def _judged(self, estimate: np.ndarray, variance: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """In the samples' units. The estimate is NaN where rounding may matter, and both if it may to the variance."""
        error = self._step * (1 + lengths)
        is_sound = error * (1 + lengths) < 1e-3 * np.abs(variance) + 2e-5
        results = self._mean + estimate * self._samples.deviations[0], np.maximum(variance, 0) * self.factor.unit
        return np.where([is_sound & (error * self._dual_length < self._system.tolerance), is_sound], results, np.nan)

    @functools.cached_property
    def _weigh(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.factor.weighing(self._residuals)

    def estimates(self, places: np.ndarray, externals: np.ndarray) -> np.ndarray:
        """By the dual weights, which costs a target as many steps as there are samples, and not their square."""
        found = self._weigh(places) + self._terms(places, externals, True) @ self._coefficients
        is_trusted = _LONGEST_WEIGHTS * self._step * self._dual_length < self._system.tolerance
        return self._mean + found * (self._samples.deviations[0] if is_trusted else np.nan)

    def at(self, places: np.ndarray, externals: np.ndarray) -> np.ndarray:
        estimate, explained, lengths = self._parts(self.factor.dots(places), self._terms(places, externals, True).T)
        return self._judged(
            estimate, 2 * self.factor.target_offset - self._system.within_block / self.factor.unit - explained, lengths
        )

    def left_out(self, rows: np.ndarray) -> np.ndarray:
        """A sample's residual is its dual weight over its entry on the diagonal of the inverse."""
        duals, diagonal, lengths = self._parts(self.factor.dots(rows), 0.0)
        return self._judged(self._values[rows] - duals / diagonal, 1 / diagonal, lengths / np.abs(diagonal))


class GlobalKriging:
    """The factor is in float64: the device's if it has that and the room, and else the host's. Rounded to float32 it
    serves a device without float64, and large jobs, since most GPUs are far slower in float64. Whatever float32 leaves
    in doubt goes through the exact factor."""

    def __init__(self, samples: SampleSet, system: System, leaves_out: bool = False, as_large: bool = False) -> None:
        self._samples, self._system, self._leaves_out, self._as_large = samples, system, leaves_out, as_large

    @functools.cached_property
    def _has_float64(self) -> bool:
        return "float64" in self._samples.device.features and DeviceFactor.fits(self._samples, 8)

    @functools.cached_property
    def _exact(self) -> _Solver:
        parts = self._samples, self._system
        return _Solver(*parts, (DeviceFactor if self._has_float64 else HostFactor)(*parts))

    @functools.cached_property
    def _rounded(self) -> _Solver:
        return _Solver(self._samples, self._system, DeviceFactor(self._samples, self._system, self._exact.factor))

    @np.errstate(all="ignore")
    def run(self, targets: Targets, externals: np.ndarray, progress: Progress | None) -> tuple[int, int]:
        """As `LocalKriging.run`. What the device solves again in float64 is not counted."""
        samples, system, again, singular = self._samples, self._system, 0, 0
        targets.check_size(system.unit(samples.scale), "variances")
        has_float64, exact = self._has_float64, self._exact
        is_large = self._as_large or (
            len(samples) ** 2 * math.prod(targets.shape) > _LARGE_JOB and not self._leaves_out
        )
        first = self._rounded if (is_large if has_float64 else DeviceFactor.fits(samples, 4)) else exact

        def solve(solver: _Solver, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
            return solver.left_out(rows) if self._leaves_out else solver.at(places, externals[rows])

        for piece in targets.pieces(0, progress, first.factor.most_rows):
            places = np.asarray(targets.places(piece))
            results = solve(first, np.arange(piece.start, piece.stop), places)
            is_known = ~is_missing(np.column_stack([places, externals[piece]]), None, "krige").any(axis=1)
            results[:, ~is_known] = np.nan
            if first is not exact and not self._leaves_out:
                for rows in _batches(np.isnan(results[0]) & ~np.isnan(results[1]), exact.factor.most_rows):
                    results[0, rows] = exact.estimates(places[rows], externals[piece][rows])
            doubtful = np.isnan(results[0]) & is_known
            for rows in _batches(doubtful & (first is not exact), exact.factor.most_rows):
                results[:, rows] = solve(exact, piece.start + rows, places[rows])
            results[1, np.isnan(results[0])] = np.nan
            if not self._leaves_out and not system.externals and len(system.offsets) == 1:
                hits = samples.tree.nearest(samples.sites(places), 1, 0)[1].numpy()[:, 0]
                results[0, hits >= 0], results[1, hits >= 0] = samples.columns[hits[hits >= 0], 0], 0
            targets.check_near(piece, np.flatnonzero(doubtful & np.isnan(results[0])))
            empty = int(np.isnan(results[0, doubtful]).sum())
            again, singular = again + (empty if has_float64 else int(doubtful.sum())), singular + empty
            targets.amend(piece, slice(None), *results)
        return again, singular


def _batches(flags: np.ndarray, most: int) -> list[np.ndarray]:
    rows = np.flatnonzero(flags)
    return [rows[start : start + most] for start in range(0, len(rows), most)]
