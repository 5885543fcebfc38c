"""Kriging from each target's nearest samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.base.integers import ceil_div
from vkcompute.geo._fallback import krige_again
from vkcompute.geo._system import System
from vkcompute.geo.diagnostics import Diagnostics
from vkcompute.geo.interpolator import Solver
from vkcompute.geo.targets import Neighborhood, Targets
from vkcompute.operations import VECTOR_LANES, VECTOR_LOOPS, ChosenForm, Form, Tunable, operation
from vkcompute.primitives.rows import gather
from vkcompute.primitives.tree import Tree
from vkcompute.runtime import Array

_WIDTHS = (8, 16, 24, 32, 48, 64, 80)  # of a row in registers; few, so that few kernels are compiled


def _is_small(form: ChosenForm, rows: int, *_: object) -> bool:
    return rows <= 26  # lavapipe takes 7 s to compile cpu/krige.comp for so many, and 27 s for 40


@operation(
    "geo/krige",
    Form("lanes", shader="cpu/krige_lanes", needs={VECTOR_LANES}, accepts=_is_small),
    Form("loops", shader="cpu/krige_loops", needs={VECTOR_LOOPS}, accepts=_is_small),
    Form("teams"),
    MULTIPLY_ADDS_AT_ONCE=Tunable(1 << 34),
)
def _solve(form: ChosenForm, rows: int, buffers: tuple[Array, ...], constants: dict[str, Any]) -> tuple[Array, Array]:
    """The estimates and variances, and each target's status, from matrices of so many rows."""
    count, k = constants["count"], constants["k"]
    results, status = form.device.empty((2, count), np.float32), form.device.empty(count, np.int32)
    if form.name == "teams":
        kernel = form.kernel(WIDTH=next(width for width in _WIDTHS if width >= rows))
        kernel.groups(ceil_div(count, kernel.shader.group_size[0] // rows), *buffers, results, status, **constants)
    else:
        form.kernel(K=k, DRIFTS=rows - k - 1)(count, *buffers, results, status, **constants)
    return results, status


@dataclass
class LocalKriging(Solver):
    system: System
    near: Neighborhood
    skipped: int = 0  # 1 leaves out each target's nearest sample, which is the target itself

    def __post_init__(self) -> None:
        samples, system, near = self.samples, self.system, self.near
        assert near.most
        self._k = max(min(near.most, len(samples) - self.skipped), near.fewest)
        self._reach, self._rows = near.radius * samples.scale, self._k + system.polynomials + system.externals + 1
        if system.mean is not None:
            samples.means[0] = system.mean
        self._values, self.unit = samples.scaled(samples.columns), system.unit(samples.scale)
        self._model = samples.device.array(system.packed(samples.scale, self.unit).astype(np.float32))
        self._constants = {
            "block_squares": np.resize(((system.offsets * samples.scale) ** 2).mean(axis=0), 3),
            "axes": samples.axes,
            "k": self._k,
            "skipped": self.skipped,
            "fewest": near.fewest,
            "polynomials": system.polynomials,
            "external_count": system.externals,
            "structures": len(system.model.structures),
            "block_points": len(system.offsets),
            "nugget": system.model.nugget / self.unit,
            "within_block": system.within_block / self.unit,
            "inverse_sill": 0.0 if system.mean is None else 1.0,
            "tolerance": system.tolerance,
        }

    def launch(self, tree: Tree, sites: Array, externals: Array, units: dict[str, float]) -> tuple[Array, Array, Array]:
        """The search and the solves: the results, each target's status, and its neighbours."""
        neighbors = tree.nearest(sites, self.skipped + self._k, self._reach)[1]
        buffers = tree.points, self._values, sites, externals, neighbors, self._model
        return *_solve(self._rows, buffers, {"count": len(sites), **self._constants, **units}), neighbors

    def run(self, targets: Targets, progress: Progress | None) -> Diagnostics:
        samples, diagnostics = self.samples, Diagnostics(targets.count)
        targets.check_size(self.unit, "variances")
        units = targets.units | {"variance_scale": self.unit if targets.is_on_device else 1}
        most = _solve.form_on(samples.device, self._rows)["MULTIPLY_ADDS_AT_ONCE"] // self._rows**3
        for piece in targets.pieces(4 * (self._k + 1), progress, most):
            places, externals = targets.places(piece), targets.externals[piece]
            sites = samples.sites(places)
            results, status, neighbors = self.launch(samples.tree, sites, samples.scaled(externals, 1), units)
            doubtful = targets.store(piece, results, status, self._reach, self.unit)
            doubtful = doubtful[np.isfinite(externals[doubtful]).all(axis=1)]
            if len(doubtful):
                lists = gather(neighbors, samples.device.array(doubtful.astype(np.int32))).numpy()
                where = np.asarray(places)[doubtful], externals[doubtful], lists[:, self.skipped :]
                estimate, variance = krige_again(self.system, samples.points, samples.columns, *where)
                targets.amend(piece, doubtful, estimate, variance)
                singular = int(np.isnan(estimate).sum())
                diagnostics += Diagnostics(resolved_count=len(doubtful) - singular, singular_count=singular)
        return diagnostics
