"""Kriging, and its cross-validation."""

from typing import Any

import numpy as np

from vkcompute._arguments import Progress
from vkcompute.errors import ArgumentError
from vkcompute.geo._global import GlobalKriging
from vkcompute.geo._input import columns_of, is_missing
from vkcompute.geo._local import LocalKriging
from vkcompute.geo._samples import SampleSet, warn
from vkcompute.geo._system import System
from vkcompute.geo._targets import Neighborhood, Targets
from vkcompute.geo._types import CrossValidation, Estimates
from vkcompute.geo._variogram import Variogram
from vkcompute.runtime.registry import DeviceLike

MOST_NEIGHBORS, MOST_GLOBAL = 64, 20_000
_DRIFT_ADVICE = (
    "a drift needs neighbours all round a target, and not on a line or plane as in one drill hole: "
    "take more of them, or a simpler drift"
)


def krige(
    points: Any,
    values: Any,
    targets: Any,
    model: Variogram,
    neighbors: int | None = None,
    drift: str | None = None,
    *,
    mean: float | None = None,
    external: tuple[Any, Any] | None = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    block: Any = None,
    block_points: int = 4,
    missing: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Estimates:
    """The kriging estimate and variance at targets of shape (..., 2) or (..., 3), or on a `Grid`.

    It is ordinary kriging; simple with a known `mean`; universal with a "linear" or "quadratic" `drift`, or with
    `external=(at_samples, at_targets)`. Each target uses its nearest `neighbors` within `radius`, or else all samples,
    and is left empty (NaN) with fewer than `min_neighbors`. With `block`, a size, it is the mean over such a block.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "krige")
    if external is not None and not (isinstance(external, tuple | list) and len(external) == 2):
        raise ArgumentError("krige: external: expected a pair: the variables at the samples, and at the targets")
    samples = SampleSet(points, values, external and external[0], missing, device, "krige", targets)
    system = System.of(model, mean, drift, samples.columns.shape[1] - 1, block, block_points, samples.axes, "krige")
    aims = Targets(targets, samples, 2, "krige")
    externals = (
        np.empty((aims.count, 0)) if external is None else columns_of(external[1], aims.shape, "krige: external")
    )
    if externals.shape[1] != system.externals:
        raise ArgumentError(
            f"krige: external: the samples have {system.externals} variables, and the targets {externals.shape[1]}"
        )
    externals = np.where(is_missing(externals, missing, "krige"), np.nan, externals)
    _solve(samples, system, near, aims, externals, False, progress, "krige")
    if system.polynomials or system.externals:
        _warn_of_runaways(np.asarray(aims.results()[0]), samples.columns[:, 0])
    return Estimates(*aims.results())


def cross_validate(
    points: Any,
    values: Any,
    model: Variogram,
    neighbors: int | None = None,
    drift: str | None = None,
    *,
    mean: float | None = None,
    external: Any = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> CrossValidation:
    """Krige each sample from the others, with the arguments of `krige`. `external` is at the samples alone."""
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "cross_validate")
    samples = SampleSet(points, values, external, missing, device, "cross_validate")
    if len(samples) < 2:
        raise ArgumentError("cross_validate: needs at least 2 distinct samples, got 1")
    samples.is_on_device = False
    system = System.of(model, mean, drift, samples.columns.shape[1] - 1, None, None, samples.axes, "cross_validate")
    aims = Targets(samples.points, samples, 2, "cross_validate")
    _solve(samples, system, near, aims, samples.columns[:, 1:], True, progress, "cross_validate")
    estimate, variance = aims.results()
    residual = samples.columns[:, 0] - estimate
    rmse = float(np.sqrt(np.nanmean(residual**2))) if np.isfinite(residual).any() else np.nan
    as_given = [np.where(samples.groups < 0, np.nan, each[samples.groups]) for each in (estimate, variance, residual)]
    return CrossValidation(as_given[0], as_given[1], as_given[2], rmse)


def _warn_of_runaways(estimates: np.ndarray, values: np.ndarray) -> None:
    """A drift that its samples hardly determine is solved exactly, and still gives nonsense away from them."""
    low, high = float(values.min()), float(values.max())
    margin = max(high - low, 1e-3 * abs(high))
    if count := np.count_nonzero((estimates < low - margin) | (estimates > high + margin)):
        warn(
            f"{count:,} of {estimates.size:,} estimates lie far outside the samples' {low:.6g} to {high:.6g}, between "
            f"{np.nanmin(estimates):.6g} and {np.nanmax(estimates):.6g}; {_DRIFT_ADVICE}"
        )


def _solve(
    samples: SampleSet,
    system: System,
    near: Neighborhood,
    targets: Targets,
    externals: np.ndarray,
    leaves_out: bool,
    progress: Progress | None,
    what: str,
) -> None:
    usable, terms = len(samples) - leaves_out, 1 + system.polynomials + system.externals
    if near.most is None and (near.radius < np.inf or near.fewest > usable):
        if usable > MOST_NEIGHBORS:
            raise ArgumentError(
                f"{what}: a radius needs neighbors too: the most samples to take within it, up to {MOST_NEIGHBORS}"
            )
        near = near._replace(most=MOST_NEIGHBORS)
    if near.most is None and len(samples) > MOST_GLOBAL:
        raise ArgumentError(
            f"{what}: kriging from all samples takes at most {MOST_GLOBAL:,}, got {len(samples):,}; "
            "give neighbors, such as 24, or thin them"
        )
    if (count := min(near.most or usable, usable)) < terms:
        raise ArgumentError(
            f"{what}: the drift has {terms} terms, and so needs at least as many neighbours; got {count}"
        )
    solver = (
        GlobalKriging(samples, system, leaves_out)
        if near.most is None
        else LocalKriging(samples, system, near, int(leaves_out))
    )
    doubted, singular = solver.run(targets, externals, progress)
    if doubted:
        notes = [f"{doubted - singular:,} were solved again in float64"] if doubted > singular else []
        notes += [f"{singular:,} are singular and were left empty"] if singular else []
        advice = _DRIFT_ADVICE if terms > 1 else "a larger nugget would avoid that"
        warn(f"{doubted:,} of {targets.count:,} kriging systems were ill-conditioned: {' and '.join(notes)}; {advice}")
