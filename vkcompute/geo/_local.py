"""Kriging from each target's nearest samples."""

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.base.integers import ceil_div
from vkcompute.geo._fallback import krige_again
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.geo._targets import Neighborhood, Targets
from vkcompute.operations.shipped import has_lanes, kernel, takes_cpu_forms
from vkcompute.primitives._tree import Tree
from vkcompute.runtime.array import Array

_GROUP = 256
_WIDTHS = (8, 16, 24, 32, 48, 64, 80)  # of a row in registers; few, so that few kernels are compiled
_MOST_CPU_ROWS = 26  # lavapipe takes 7 s to compile cpu/krige.glsl for so many, and 27 s for 40
_WORK_AT_ONCE = 1 << 34  # multiply-adds


class LocalKriging:
    """With `skipped` 1, each target's nearest sample is left out: it is the target itself."""

    def __init__(self, samples: SampleSet, system: System, near: Neighborhood, skipped: int = 0) -> None:
        assert near.most
        self._samples, self._system, self._skipped = samples, system, skipped
        self._k, self._reach = max(min(near.most, len(samples) - skipped), near.fewest), near.radius * samples.scale
        self._rows = self._k + system.polynomials + system.externals + 1
        if system.mean is not None:
            samples.means[0] = system.mean
        self._values, unit = samples.scaled(samples.columns), system.unit(samples.scale)
        self._model = samples.device.array(system.packed(samples.scale, unit).astype(np.float32))
        self.unit = unit  # of the variogram
        self._constants = {
            "block_squares": np.resize(((system.offsets * samples.scale) ** 2).mean(axis=0), 3),
            "axes": samples.axes,
            "k": self._k,
            "skipped": skipped,
            "fewest": near.fewest,
            "polynomials": system.polynomials,
            "external_count": system.externals,
            "structures": len(system.model.structures),
            "block_points": len(system.offsets),
            "nugget": system.model.nugget / unit,
            "within_block": system.within_block / unit,
            "inverse_sill": 0.0 if system.mean is None else 1.0,
            "tolerance": system.tolerance,
        }

    def launch(self, tree: Tree, sites: Array, externals: Array, units: dict[str, float]) -> tuple[Array, Array, Array]:
        """The search and the solves: the results, each target's status, and its neighbours."""
        device, count = sites.device, len(sites)
        neighbors = tree.nearest(sites, self._skipped + self._k, self._reach)[1]
        results, status = device.empty((2, count), np.float32), device.empty(count, np.int32)
        if takes_cpu_forms(device) and self._rows <= _MOST_CPU_ROWS:
            name = "cpu/krige_lanes" if has_lanes(device) else "cpu/krige_loops"
            solve, invocations = kernel(device, name, K=self._k, DRIFTS=self._rows - self._k - 1), count
        else:
            solve = kernel(device, "geo/krige", WIDTH=next(width for width in _WIDTHS if width >= self._rows))
            invocations = ceil_div(count, _GROUP // self._rows) * _GROUP
        solve(
            invocations,
            *(tree.points, self._values, sites, externals, neighbors, self._model, results, status),
            count=count,
            **self._constants,
            **units,
        )
        return results, status, neighbors

    def run(self, targets: Targets, externals: np.ndarray, progress: Progress | None) -> tuple[int, int]:
        """Fill the targets' results, and give how many were solved again and how many of those were singular."""
        samples, again, singular = self._samples, 0, 0
        targets.check_size(self.unit, "variances")
        units = targets.units | {"variance_scale": self.unit if targets.stays else 1}
        for piece in targets.pieces(4 * (self._k + 1), progress, _WORK_AT_ONCE // self._rows**3):
            places = targets.places(piece)
            results, status, neighbors = self.launch(
                samples.tree, samples.sites(places), samples.scaled(externals[piece], 1), units
            )
            doubtful = targets.store(piece, results, status, self._reach, self.unit)
            doubtful = doubtful[np.isfinite(externals[piece][doubtful]).all(axis=1)]
            if len(doubtful):
                where = (
                    np.asarray(places)[doubtful],
                    externals[piece][doubtful],
                    neighbors.numpy()[doubtful, self._skipped :],
                )
                estimate, variance = krige_again(self._system, samples.points, samples.columns, *where)
                targets.amend(piece, doubtful, estimate, variance)
                again, singular = again + len(doubtful), singular + int(np.isnan(estimate).sum())
        return again, singular
