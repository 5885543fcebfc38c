"""Kriging, and its cross-validation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import Progress
from vkcompute.errors import ArgumentError
from vkcompute.geo._global import GlobalKriging
from vkcompute.geo._local import LocalKriging
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._solver import DeviceSolver, Solver
from vkcompute.geo._system import System
from vkcompute.geo.interpolator import Chunks, Interpolator, Method
from vkcompute.geo.targets import Neighborhood, Targets
from vkcompute.geo.types import CrossValidation, Estimates, Grid
from vkcompute.geo.variogram import Variogram
from vkcompute.operations import device_among, returning_inputs
from vkcompute.runtime import ArrayInput, DeviceLike
from vkcompute.runtime.internals import refuse_if_recording

MOST_NEIGHBORS, MOST_GLOBAL = 64, 20_000


@returning_inputs
def krige(
    points: ArrayInput,
    values: ArrayInput,
    targets: ArrayInput | Grid,
    model: Variogram,
    neighbors: int | None = None,
    drift: str | None = None,
    *,
    mean: float | None = None,
    external: tuple[ArrayLike, ArrayLike] | None = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    block: ArrayLike | None = None,
    block_points: int = 4,
    missing: ArrayLike | None = None,
    chunks: Chunks | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Estimates:
    """The kriging estimate and variance at targets of shape (..., 2) or (..., 3), or on a `Grid`.

    It is ordinary kriging; simple with a known `mean`; universal with a "linear" or "quadratic" `drift`, or with
    `external=(at_samples, at_targets)`. Each target uses its nearest `neighbors` within `radius`, or else all samples,
    and is left empty (NaN) with fewer than `min_neighbors`. With `block`, a size, it is the mean over such a block.

    With `chunks`, or targets that are a Dask array, the results are Dask arrays. With `neighbors`, a call on a
    device's arrays can be recorded; a target is then NaN wherever a plain call would need the host for it.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "krige")
    if external is not None and not (isinstance(external, tuple | list) and len(external) == 2):
        raise ArgumentError("krige: external: expected a pair: the variables at the samples, and at the targets")
    at_samples, at_targets = external or (None, None)
    method = Kriging("krige", model, near, drift, mean, at_samples is not None, block, block_points)
    interpolator = Interpolator(method, points, values, at_samples, missing, device)
    return Estimates(*interpolator.evaluate(targets, at_targets, chunks, progress))


def cross_validate(
    points: ArrayInput,
    values: ArrayInput,
    model: Variogram,
    neighbors: int | None = None,
    drift: str | None = None,
    *,
    mean: float | None = None,
    external: ArrayLike | None = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: ArrayLike | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> CrossValidation:
    """Krige each sample from the others, with the arguments of `krige`. `external` is at the samples alone."""
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "cross_validate")
    samples = SampleSet(points, values, external, missing, device_among(device, points, values), "cross_validate")
    given_count = len(samples)
    if len(samples.check()) < 2:
        raise ArgumentError("cross_validate: needs at least 2 distinct samples, got 1")
    method = Kriging("cross_validate", model, near, drift, mean, external is not None, leaves_out=True)
    targets = Targets(samples.given.points, samples, 2, samples.given.externals, is_on_host=True)
    method.solver(samples).run(targets, progress).warn(method.has_drift)
    estimate, variance = targets.results()
    residual = samples.columns[:, 0] - estimate
    unit = samples.deviations[0]  # in which the squares cannot vanish
    known = residual[np.isfinite(residual)] / unit
    rmse = float(unit * np.sqrt(known @ known / len(known))) if len(known) else np.nan
    if len(samples) < given_count:
        groups = samples.groups(given_count)
        estimate, variance, residual = (np.where(groups < 0, np.nan, x[groups]) for x in (estimate, variance, residual))
    return CrossValidation(estimate, variance, residual, rmse)


@dataclass
class Kriging(Method):
    name: str
    model: Variogram
    near: Neighborhood
    drift: str | None
    mean: float | None
    has_external: bool
    block: ArrayLike | None = None
    block_points: int = 4
    leaves_out: bool = False

    def __post_init__(self) -> None:
        self.results, self.is_slow_to_start = 2, self.near.most is None
        self.has_drift = self.has_external or self.drift is not None

    def solver(self, samples: SampleSet) -> Solver:
        system = self._system(samples)
        system.warn_if_unstable()
        if samples.is_checked:
            system.check_scale(samples)
        near = self._neighborhood(samples, system)
        if near.most is None:
            refuse_if_recording(samples.device, "krige from all samples, without neighbors,")
            return GlobalKriging(samples, system, self.leaves_out)
        return LocalKriging(samples, near, system, int(self.leaves_out))

    def early_solver(self, samples: SampleSet) -> DeviceSolver | None:
        if self.near.most is None or (system := self._system(samples)).is_unstable:
            return None
        return LocalKriging(samples, self._neighborhood(samples, system), system, int(self.leaves_out))

    def _system(self, samples: SampleSet) -> System:
        support = self.block, self.block_points
        return System.of(self.model, self.mean, self.drift, samples.external_count, *support, samples.axes, self.name)

    def _neighborhood(self, samples: SampleSet, system: System) -> Neighborhood:
        """The one that was asked for, checked against the count of samples."""
        what, near, leaves_out = self.name, self.near, self.leaves_out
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
        return near
