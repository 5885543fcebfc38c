"""Inverse distance weighting."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import Progress, positive_number, real_numbers, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.geo._samples import SampleSet
from vkcompute.geo.diagnostics import Diagnostics
from vkcompute.geo.interpolator import Chunks, Interpolator, Method, Solver
from vkcompute.geo.targets import FARTHEST, Neighborhood, Targets
from vkcompute.geo.types import Grid, Results
from vkcompute.operations import ChosenForm, Tunable, operation
from vkcompute.primitives.tree import Tree
from vkcompute.runtime import Array, ArrayInput, DeviceLike
from vkcompute.toolchain.shader import glsl_numbers

MOST_NEIGHBORS = 256
_LEVELS, _K = (0.5, 1, 2, 3, 4), 10
_GROUP_TARGETS = glsl_numbers("geo/idw_all.comp").GROUP_TARGETS


class Adaptation(NamedTuple):
    levels: np.ndarray
    k: int
    expected: float  # distance, in the device's unit


def idw(
    points: ArrayInput,
    values: ArrayInput,
    targets: ArrayInput | Grid,
    power: float = 2,
    neighbors: int | None = None,
    *,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: ArrayLike | None = None,
    chunks: Chunks | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Results:
    """The mean of the values, weighted by distance to the minus `power`, at targets or on a `Grid`.

    Each target uses its nearest `neighbors`, or else all samples, within `radius`. It is NaN with fewer than
    `min_neighbors`, and on a sample it has that sample's value. `chunks` is as for `krige`.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "idw")
    interpolator = Interpolator(Weighting(near, power), points, values, None, missing, device)
    return interpolator.evaluate(targets, chunks=chunks, progress=progress)[0]


def adaptive_idw(
    points: ArrayInput,
    values: ArrayInput,
    targets: ArrayInput | Grid,
    levels: ArrayLike = _LEVELS,
    neighbors: int | None = None,
    *,
    k: int = _K,
    area: float | None = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: ArrayLike | None = None,
    chunks: Chunks | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Results:
    """As `idw`, with a power that runs through five `levels` from where samples are dense to where they are sparse.

    That is judged by the mean distance of a target's `k` nearest samples, over the distance to the nearest that is
    expected of as many random points in `area`: by default their bounding box, and in 3D a volume.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "adaptive_idw")
    interpolator = Interpolator(AdaptiveWeighting(near, levels, k, area), points, values, None, missing, device)
    return interpolator.evaluate(targets, chunks=chunks, progress=progress)[0]


class Weighting(Method):
    name, results = "idw", 1

    def __init__(self, near: Neighborhood, power: float) -> None:
        self._near, self._power = near, float(_powers(power, (), "idw: power"))

    def solver(self, samples: SampleSet) -> Solver:
        return InverseDistance(samples, self._power, self._near)


class AdaptiveWeighting(Method):
    name, results = "adaptive_idw", 1

    def __init__(self, near: Neighborhood, levels: ArrayLike = _LEVELS, k: int = _K, area: float | None = None) -> None:
        self._near, self._levels = near, _powers(levels, (5,), "adaptive_idw: levels")
        self._k = whole_number(k, 1, MOST_NEIGHBORS, "adaptive_idw: k")
        self._area = None if area is None else positive_number(area, "adaptive_idw: area")

    def solver(self, samples: SampleSet) -> Solver:
        # The side of a square or cube of that room. The room itself may be past float64's range.
        factors = [self._area] if self._area else [float(np.ptp(axis)) for axis in samples.points.T]
        if not (side := math.prod(factor ** (1 / samples.axes) for factor in factors)):
            raise ArgumentError("adaptive_idw: the samples' bounding box is flat, so they have no density; give area")
        expected = float(np.clip(expected_distance(len(samples), samples.axes) * side * samples.scale, 1e-30, 1e30))
        return InverseDistance(samples, Adaptation(self._levels, min(self._k, len(samples)), expected), self._near)


def expected_distance(count: int, axes: int) -> float:
    """From a place to the nearest of some random points in a unit square or cube."""
    return 0.5 / math.sqrt(count) if axes == 2 else math.gamma(4 / 3) * (3 / (4 * math.pi * count)) ** (1 / 3)


def _powers(given: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    if ((powers := real_numbers(given, shape, what)) < 0).any() or powers.max() > 100:
        raise ArgumentError(f"{what}: expected 0 to 100, got {given!s}")
    return powers


@dataclass
class InverseDistance(Solver):
    power: float | Adaptation
    near: Neighborhood

    def __post_init__(self) -> None:
        power, near = self.power, self.near
        self._values, self._reach = self.samples.scaled(self.samples.columns), near.radius * self.samples.scale
        self._listed = max(near.most or 1, near.fewest, power.k if isinstance(power, Adaptation) else 1)

    def launch(self, tree: Tree, sites: Array, units: dict[str, float]) -> tuple[Array, Array]:
        """The search and the sums: the estimates, as one row, and each target's status."""
        found, near = tree.nearest(sites, self._listed), self.near._replace(radius=self._reach)
        return _weigh((tree.points, self._values, sites, *found), self.power, near, units)

    def run(self, targets: Targets, progress: Progress | None) -> Diagnostics:
        samples, pairs = self.samples, _weigh.form_on(self.samples.device)["PAIRS_AT_ONCE"]
        most = targets.count if self.near.most else max(pairs // len(samples), 2048)
        for piece in targets.pieces(4 * self._listed, progress, most):
            results, status = self.launch(samples.tree, samples.sites(targets.places(piece)), targets.units)
            targets.store(piece, results, status, self._reach)
        return Diagnostics(targets.count)


@operation("geo/idw", SAMPLES_A_LAUNCH=Tunable(1 << 14), PAIRS_AT_ONCE=Tunable(1 << 52, on_cpu=1 << 28))
def _weigh(
    form: ChosenForm, buffers: tuple[Array, ...], power: float | Adaptation, near: Neighborhood, units: dict[str, float]
) -> tuple[Array, Array]:
    samples, values, sites, distances, neighbors = buffers
    device, (count, listed) = form.device, distances.shape
    radius = min(near.radius * (1 + 2.0**-22), FARTHEST)  # a sample at just that distance counts, however it is rounded
    powers, shape = device.empty(count, np.float32), {"count": count, "listed": listed}
    if isinstance(power, Adaptation):
        form.kernel("geo/idw_powers")(count, distances, powers, **power._asdict(), **shape)
    else:
        powers.fill(np.float32(power))
    sums = device.zeros((0 if near.most else count, 2), np.float32)
    if not near.most:
        is_plain = isinstance(power, float) and (power, near.radius) == (2, math.inf)
        add, step = form.kernel("geo/idw_all", axes=sites.shape[1] // 2, IS_PLAIN=is_plain), form["SAMPLES_A_LAUNCH"]
        for first in range(0, len(values), step):
            run = {"first": first, "end": min(first + step, len(values)), "radius": radius}
            add.groups(ceil_div(count, _GROUP_TARGETS), samples, values, sites, distances, powers, sums, **shape, **run)
            device.flush()
    results, status = device.empty((1, count), np.float32), device.empty(count, np.int32)
    search = {"k": near.most or 0, "fewest": near.fewest, "radius": radius}
    form.kernel()(count, values, distances, neighbors, powers, sums, results, status, **search, **shape, **units)
    return results, status
