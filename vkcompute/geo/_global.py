"""Kriging from all samples."""

import functools

import numpy as np

from vkcompute.geo._factor import DeviceFactor, Factor, HostFactor
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.geo._targets import Progress, Targets
from vkcompute.runtime.array import Array

_PROBES = 6  # random vectors, whose products with a solution tell its length
_GROWTH = 8  # of rounding, beyond one step of the matrix's largest entry


class _Solver:
    """Generalized least squares on a factor. The fixed vectors are the values, the drift's terms and the probes."""

    def __init__(self, samples: SampleSet, system: System, factor: Factor) -> None:
        self._samples, self._system, self.factor = samples, system, factor
        self._centre, self._size = (
            samples.points.mean(axis=0, dtype=np.float64),
            np.ptp(samples.points, axis=0).max() or 1.0,
        )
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
        self._step = _GROWTH * factor.rounding * 2 * factor.offsets.max() if is_sound else np.nan
        self._dual_length = np.sqrt(np.mean(duals**2)) + np.abs(self._coefficients).sum()

    def _terms(self, places: np.ndarray, externals: np.ndarray, is_target: bool) -> np.ndarray:
        scaled = (externals - self._samples.means[1:]) / self._samples.deviations[1:]
        return self._system.terms(places - self._centre, scaled, self._size, is_target)

    def _parts(self, dots: np.ndarray, terms: np.ndarray | float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row: its product with the dual weights, its square less the drift's part, and its weights' length."""
        unmet = terms - dots[1 : -1 - _PROBES]
        multipliers = self._inverse @ unmet
        lengths = np.sqrt(np.mean((dots[-1 - _PROBES : -1] + self._probed_drifts @ multipliers) ** 2, axis=0))
        return dots[0] + self._coefficients @ unmet, dots[-1] - (unmet * multipliers).sum(axis=0), lengths

    def _judged(self, estimate: np.ndarray, variance: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """In the samples' units, and NaN where rounding may matter."""
        error = self._step * (1 + lengths)
        is_trusted = (error * self._dual_length < self._system.tolerance) & (
            error * (1 + lengths) < 1e-3 * np.abs(variance) + 2e-5
        )
        results = self._mean + estimate * self._samples.deviations[0], np.maximum(variance, 0) * self.factor.unit
        return np.where(is_trusted, results, np.nan)

    def at(self, places: np.ndarray | Array, externals: np.ndarray) -> np.ndarray:
        estimate, explained, lengths = self._parts(
            self.factor.dots(places), self._terms(np.asarray(places), externals, True).T
        )
        return self._judged(
            estimate, 2 * self.factor.target_offset - self._system.within_block / self.factor.unit - explained, lengths
        )

    def left_out(self, rows: np.ndarray) -> np.ndarray:
        """A sample's residual is its dual weight over its entry on the diagonal of the inverse."""
        duals, diagonal, lengths = self._parts(self.factor.dots(rows), 0.0)
        return self._judged(self._values[rows] - duals / diagonal, 1 / diagonal, lengths / np.abs(diagonal))


class GlobalKriging:
    """The device factors if it has float64, and else solves with the host's factor. If that does not fit, the host does."""

    def __init__(self, samples: SampleSet, system: System, leaves_out: bool = False) -> None:
        self._samples, self._system, self._leaves_out = samples, system, leaves_out

    @functools.cached_property
    def _on_host(self) -> HostFactor:
        return HostFactor(self._samples, self._system)

    def _factor(self) -> Factor:
        if "float64" in self._samples.device.features and DeviceFactor.fits(self._samples, 8):
            return DeviceFactor(self._samples, self._system)
        return (
            DeviceFactor(self._samples, self._system, self._on_host)
            if DeviceFactor.fits(self._samples, 4)
            else self._on_host
        )

    @np.errstate(all="ignore")
    def run(self, targets: Targets, externals: np.ndarray, progress: Progress | None) -> tuple[int, int]:
        """As `LocalKriging.run`."""
        samples, again, singular = self._samples, 0, 0
        solver = _Solver(samples, self._system, self._factor())
        exact = functools.cache(lambda: _Solver(samples, self._system, self._on_host))

        def solve(solver: _Solver, rows: np.ndarray, places: np.ndarray | Array) -> np.ndarray:
            return solver.left_out(rows) if self._leaves_out else solver.at(places, externals[rows])

        for piece in targets.pieces(0, progress, solver.factor.most_rows):
            places = targets.places(piece)
            results = solve(solver, np.arange(piece.start, piece.stop), places)
            doubtful = np.flatnonzero(
                np.isnan(results[0]) & np.isfinite(np.column_stack([np.asarray(places), externals[piece]])).all(axis=1)
            )
            if len(doubtful) and solver.factor.rounding > HostFactor.rounding:
                for start in range(0, len(doubtful), step := self._on_host.most_rows):
                    rows = doubtful[start : start + step]
                    results[:, rows] = solve(exact(), piece.start + rows, np.asarray(places)[rows])
            again, singular = again + len(doubtful), singular + int(np.isnan(results[0, doubtful]).sum())
            if not self._leaves_out and not self._system.externals and len(self._system.offsets) == 1:
                hits = samples.tree.nearest(samples.sites(places), 1, 0)[1].numpy()[:, 0]
                results[0, hits >= 0], results[1, hits >= 0] = samples.columns[hits[hits >= 0], 0], 0
            targets.amend(piece, slice(None), *results)
        return again, singular
