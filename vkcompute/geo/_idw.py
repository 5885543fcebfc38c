"""Inverse distance weighting."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.arguments import Progress, positive_number, real_numbers, whole_number
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.geo._interpolator import Interpolator, Method, Solver
from vkcompute.geo._lazy import evaluate
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._targets import FARTHEST, Neighborhood, Targets
from vkcompute.operations.shipped import kernel
from vkcompute.primitives._tree import Tree
from vkcompute.runtime.array import Array
from vkcompute.runtime.registry import DeviceLike

MOST_NEIGHBORS = 256
_LEVELS, _K = (0.5, 1, 2, 3, 4), 10
_RUN = 1 << 14  # samples a launch
_PAIRS_ON_A_CPU = 1 << 28  # between two reports of progress


class Adaptation(NamedTuple):
    levels: np.ndarray
    k: int
    expected: float  # distance, in the device's unit


def idw(
    points: Any,
    values: Any,
    targets: Any,
    power: float = 2,
    neighbors: int | None = None,
    *,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: Any = None,
    chunks: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Any:
    """The mean of the values, weighted by distance to the minus `power`, at targets or on a `Grid`.

    Each target uses its nearest `neighbors`, or else all samples, within `radius`. It is NaN with fewer than
    `min_neighbors`, and on a sample it has that sample's value. `chunks` is as for `krige`.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "idw")
    interpolator = Interpolator(Weighting(near, power), points, values, None, missing, device)
    return evaluate(interpolator, targets, None, chunks, progress)[0]


def adaptive_idw(
    points: Any,
    values: Any,
    targets: Any,
    levels: Any = _LEVELS,
    neighbors: int | None = None,
    *,
    k: int = _K,
    area: float | None = None,
    radius: float | None = None,
    min_neighbors: int = 1,
    missing: Any = None,
    chunks: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Any:
    """As `idw`, with a power that runs through five `levels` from where samples are dense to where they are sparse.

    That is judged by the mean distance of a target's `k` nearest samples, over the distance to the nearest that is
    expected of as many random points in `area`: by default their bounding box, and in 3D a volume.
    """
    near = Neighborhood.of(neighbors, min_neighbors, radius, MOST_NEIGHBORS, "adaptive_idw")
    interpolator = Interpolator(AdaptiveWeighting(near, levels, k, area), points, values, None, missing, device)
    return evaluate(interpolator, targets, None, chunks, progress)[0]


class Weighting(Method):
    name, results = "idw", 1

    def __init__(self, near: Neighborhood, power: float) -> None:
        self._near, self._power = near, float(_powers(power, (), "idw: power"))

    def solvers(self, samples: SampleSet) -> Callable[[SampleSet], Solver]:
        return functools.partial(_solver, self._power, self._near)


class AdaptiveWeighting(Method):
    name, results = "adaptive_idw", 1

    def __init__(self, near: Neighborhood, levels: Any = _LEVELS, k: int = _K, area: float | None = None) -> None:
        self._near, self._levels = near, _powers(levels, (5,), "adaptive_idw: levels")
        self._k = whole_number(k, 1, MOST_NEIGHBORS, "adaptive_idw: k")
        self._area = None if area is None else positive_number(area, "adaptive_idw: area")

    def solvers(self, samples: SampleSet) -> Callable[[SampleSet], Solver]:
        # The side of a square or cube of that room. The room itself may be past float64's range.
        factors = [self._area] if self._area else [float(np.ptp(axis)) for axis in samples.points.T]
        if not (side := math.prod(factor ** (1 / samples.axes) for factor in factors)):
            raise ArgumentError("adaptive_idw: the samples' bounding box is flat, so they have no density; give area")
        expected = float(np.clip(expected_distance(len(samples), samples.axes) * side * samples.scale, 1e-30, 1e30))
        return functools.partial(_solver, Adaptation(self._levels, min(self._k, len(samples)), expected), self._near)


def expected_distance(count: int, axes: int) -> float:
    """From a place to the nearest of some random points in a unit square or cube."""
    return 0.5 / math.sqrt(count) if axes == 2 else math.gamma(4 / 3) * (3 / (4 * math.pi * count)) ** (1 / 3)


def _powers(given: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    if ((powers := real_numbers(given, shape, what)) < 0).any() or powers.max() > 100:
        raise ArgumentError(f"{what}: expected 0 to 100, got {given}")
    return powers


def _solver(power: float | Adaptation, near: Neighborhood, samples: SampleSet) -> Solver:
    values, near = samples.scaled(samples.columns), near._replace(radius=near.radius * samples.scale)

    def solve(targets: Targets, externals: np.ndarray, progress: Progress | None) -> tuple[int, int]:
        most = targets.count if near.most or samples.device.is_gpu else max(_PAIRS_ON_A_CPU // len(samples), 2048)
        for piece in targets.pieces(4 * _listed(power, near), progress, most):
            sites = samples.sites(targets.places(piece))
            targets.store(piece, *launch(samples.tree, values, sites, power, near, targets.units), near.radius)
        return 0, 0

    return solve


def _listed(power: float | Adaptation, near: Neighborhood) -> int:
    return max(near.most or 1, near.fewest, power.k if isinstance(power, Adaptation) else 1)


def launch(
    tree: Tree, values: Array, sites: Array, power: float | Adaptation, near: Neighborhood, units: dict[str, float]
) -> tuple[Array, Array]:
    """The estimates, as one row, and each target's status. The radius is in the device's unit."""
    device, count, listed = sites.device, len(sites), _listed(power, near)
    distances, neighbors = tree.nearest(sites, listed)
    shape = {"count": count, "listed": listed}
    # A sample at just that distance counts, however it is rounded.
    radius = min(near.radius * (1 + 2.0**-22), FARTHEST)
    if isinstance(power, Adaptation):
        powers = device.empty(count, np.float32)
        kernel(device, "geo/idw_powers")(count, distances, powers, **power._asdict(), **shape)
    else:
        powers = device.empty(count).fill(np.float32(power))
    sums = device.zeros((0 if near.most else count, 2), np.float32)
    for first in range(0, 0 if near.most else len(values), _RUN):
        run = kernel(
            device,
            "geo/idw_all",
            axes=sites.shape[1] // 2,
            IS_PLAIN=isinstance(power, float) and (power, near.radius) == (2, math.inf),
        )
        where = {"first": first, "end": min(first + _RUN, len(values)), "radius": radius}
        run(ceil_div(count, 4), tree.points, values, sites, distances, powers, sums, **shape, **where)
        device.flush()
    results, status = device.empty((1, count), np.float32), device.empty(count, np.int32)
    kernel(device, "geo/idw")(
        count,
        values,
        distances,
        neighbors,
        powers,
        sums,
        results,
        status,
        k=near.most or 0,
        fewest=near.fewest,
        radius=radius,
        **shape,
        **units,
    )
    return results, status
