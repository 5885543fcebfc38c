"""The interpolators' cases, in UTM coordinates. A size is the counts of samples and of targets.

Errors are in standard deviations of the values, and those of variances in the values' variance.
"""

import functools
import math
from typing import Any

import numpy as np

from vkcompute import geo
from vkcompute._case import Case, Deviation, Problem, Size, Step, TimedSizes, deviation, equality
from vkcompute.geo import _global, _idw, _reference
from vkcompute.geo._local import LocalKriging
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.geo._targets import Neighborhood, Targets
from vkcompute.primitives._tree import Tree
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device

CORNER, SIDE = np.array([512_000.0, 4_180_000.0, 300.0]), 10_000.0
_JUDGED_ENTRIES = 1 << 21  # of the reference's matrices
_MODEL = geo.Variogram("spherical", partial_sill=0.9, range=1500, nugget=0.1)


@functools.lru_cache(maxsize=2)
def _survey(size: Size, axes: int, seed: int) -> tuple[np.ndarray, ...]:
    """Points, values of about unit variance, and targets."""
    rng = np.random.default_rng(seed)
    places, targets = (rng.random((count, axes)) for count in size)
    values = (
        50 + np.sin(17 * places[:, 0]) + np.cos(23 * places[:, 1] + 5 * places[:, -1]) + rng.normal(0, 0.3, size[0])
    )
    return CORNER[:axes] + SIDE * places, values, CORNER[:axes] + SIDE * targets


class _Interpolating(Problem):
    _entries = 1  # of the reference, for each target

    def __init__(self, size: Size, seed: int, axes: int = 2) -> None:
        self.inputs = _survey(size, axes, seed)
        self.nbytes = sum(each.nbytes for each in self.inputs) + 8 * size[1]

    def _near(self, rows: slice, k: int) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import KDTree

        return KDTree(self.inputs[0], balanced_tree=False).query(self.inputs[2][rows], range(1, k + 1))

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        """A row of estimates, and for kriging one of variances."""
        raise NotImplementedError

    @functools.cached_property
    def _expected(self) -> tuple[slice, np.ndarray]:
        rows = slice(None, None, len(self.inputs[2]) * self._entries // _JUDGED_ENTRIES + 1)
        return rows, self.reference(rows)

    def judge(self, result: Any) -> Deviation:
        """Every target must have an estimate, and evenly spaced ones are compared."""
        (rows, expected), found = self._expected, np.reshape(result, (-1, len(self.inputs[2])))
        if np.isnan(found).any():
            return Deviation(np.inf, f"{np.isnan(found[0]).sum():,} targets: they were left empty")
        units = np.array([[self.inputs[1].std()], [self.inputs[1].var()]])[: len(found)]
        return deviation(found[:, rows] / units, expected / units)

    def judge_peer(self, result: Any) -> Deviation:
        """With float32 coordinates a peer loses digits, and now and then a neighbour: a tenth of its median error."""
        rows, expected = self._expected
        errors = np.abs(np.reshape(result, (len(expected), -1))[:, rows] - expected)
        return Deviation(float(np.median(errors) / self.inputs[1].std() / 10), "the median target")


class Kriging(_Interpolating):
    """All that the device does: placing and sorting the samples, looking for repeats, the search and the solves.
    Systems that it doubts are then solved on the host, outside the device's clock."""

    def __init__(self, neighbors: int, drift: str | None, size: Size, seed: int, has_peers: bool = False) -> None:
        super().__init__(size, seed)
        self.neighbors, self.model, self.has_peers, self._entries = neighbors, _MODEL, has_peers, neighbors**2
        self._system = System.of(self.model, None, drift, 0, None, None, 2, "krige")

    def bind(self, device: Device, *arrays: Array) -> Step:
        samples = SampleSet(self.inputs[0], self.inputs[1], None, None, device, "krige")
        solver = LocalKriging(samples, self._system, Neighborhood(self.neighbors, 1, math.inf))
        units = {"value_scale": samples.deviations[0], "value_shift": samples.means[0], "variance_scale": solver.unit}

        def step() -> Array:
            tree = Tree(samples.sites(arrays[0]), 2)
            tree.twins()
            return solver.launch(tree, samples.sites(arrays[2]), device.empty(0), units)[0]

        return step

    def reference(self, rows: Any = slice(None)) -> np.ndarray:
        points, values, targets = self.inputs
        where = targets[rows], targets[rows, :0], self._near(rows, self.neighbors)[1]
        return np.array(_reference.krige_near(self._system, points, values[:, None], *where))

    def judge(self, result: Any) -> Deviation:
        found = np.array(result, np.float64)
        if 0 < len(doubted := np.flatnonzero(np.isnan(found[0]))) <= 1 + found.shape[1] // 1000:
            found[:, doubted] = self.reference(doubted)
        return super().judge(found)


class HostKriging(Kriging):
    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: geo.krige(
            self.inputs[0], self.inputs[1], self.inputs[2], self.model, self.neighbors, device=device
        )

    judge = _Interpolating.judge


class GlobalKriging(_Interpolating):
    """The targets are a square grid."""

    def __init__(self, size: Size, seed: int) -> None:
        super().__init__(size, seed)
        side = math.isqrt(size[1])
        self._grid, self._entries = geo.Grid(CORNER[:2], SIDE / side, (side, side)), size[0]
        self.inputs, self.nbytes = (*self.inputs[:2], self._grid.points().reshape(-1, 2)), 0

    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: geo.krige(self.inputs[0], self.inputs[1], self._grid, _MODEL, device=device)

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        system = System.of(_MODEL, None, None, 0, None, None, 2, "krige")
        return np.array(_reference.krige_all(system, self.inputs[0], self.inputs[1], self.inputs[2][rows]))


class RoundedKriging(_Interpolating):
    """The way of a large global job, at a small size: the model is so smooth that float32 must give up some targets."""

    _model = geo.Variogram("gaussian", 1, 2000) + geo.Variogram("spherical", 1e-3, 10)
    _system = System.of(_model, None, None, 0, None, None, 2, "krige")

    def bind(self, device: Device, *arrays: Array) -> Step:
        def step() -> tuple[Any, ...]:
            samples = SampleSet(self.inputs[0], self.inputs[1], None, None, device, "krige")
            targets = Targets(self.inputs[2], samples, 2, "krige")
            _global.GlobalKriging(samples, self._system, as_large=True).run(targets, np.empty((targets.count, 0)), None)
            return tuple(targets.results())

        return step

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        return np.array(_reference.krige_all(self._system, self.inputs[0], self.inputs[1], self.inputs[2][rows]))


class BlockKriging(_Interpolating):
    """In 3D, with a quadratic drift and a nested, anisotropic model."""

    _model = geo.Variogram("exponential", 0.5, 4000, 0.1, angles=(30, 20, 10), ratios=(0.6, 0.3))
    _model += geo.Variogram("power", 0.3, 2000, exponent=1.5) + geo.Variogram("hole", 0.1, 900)

    def __init__(self, size: Size, seed: int) -> None:
        super().__init__(size, seed, 3)

    def bind(self, device: Device, *arrays: Array) -> Step:
        points, values, targets = self.inputs
        return lambda: geo.krige(
            points, values, targets, self._model, 37, "quadratic", block=(300, 200, 50), block_points=2, device=device
        )

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        (points, values, targets), system = (
            self.inputs,
            System.of(self._model, None, "quadratic", 0, (300, 200, 50), 2, 3, "krige"),
        )
        return np.array(
            _reference.krige_near(
                system, points, values[:, None], targets[rows], targets[rows, :0], self._near(rows, 37)[1]
            )
        )


class Weighting(_Interpolating):
    """From all samples with the power 2, on the device as `Kriging` is."""

    def __init__(self, size: Size, seed: int) -> None:
        super().__init__(size, seed)
        self._entries, self.operations = size[0] // 8, 9 * math.prod(size)

    def bind(self, device: Device, *arrays: Array) -> Step:
        samples = SampleSet(self.inputs[0], self.inputs[1], None, None, device, "idw")
        values, near = samples.scaled(samples.columns), Neighborhood(None, 1, math.inf)
        units = {"value_scale": samples.deviations[0], "value_shift": samples.means[0]}

        def step() -> Array:
            tree = Tree(samples.sites(arrays[0]), 2)
            tree.twins()
            return _idw.launch(tree, values, samples.sites(arrays[2]), 2.0, near, units)[0]

        return step

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        from scipy.spatial.distance import cdist

        return _reference.idw(cdist(self.inputs[2][rows], self.inputs[0]), self.inputs[1], 2)[None]


class Adapting(_Interpolating):
    _levels = (0.5, 1.0, 2.0, 3.0, 4.0)

    def __init__(self, neighbors: int | None, axes: int, size: Size, seed: int) -> None:
        super().__init__(size, seed, axes)
        self._neighbors = neighbors

    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: geo.adaptive_idw(
            self.inputs[0], self.inputs[1], self.inputs[2], self._levels, self._neighbors, k=2, device=device
        )

    def reference(self, rows: slice = slice(None)) -> np.ndarray:
        (count, axes), (distances, near) = (
            self.inputs[0].shape,
            self._near(rows, self._neighbors or len(self.inputs[0])),
        )
        density = count / np.ptp(self.inputs[0], axis=0).prod()
        expected = 1 / (2 * math.sqrt(density)) if axes == 2 else 0.5539603 / density ** (1 / 3)
        return _reference.idw(
            distances, self.inputs[1][near], _reference.adaptive_powers(distances[:, :2], expected, self._levels)
        )[None]


class Pairing(Problem):
    """Random values on a shuffled lattice, whose sums for each lag a Fourier transform gives. Errors are relative."""

    def __init__(self, size: Size, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._field = rng.normal(size=size).cumsum(axis=0)
        order = rng.permutation(self._field.size)
        self.inputs = CORNER[:2] + 5.0 * np.indices(size).reshape(2, -1).T[order], self._field.ravel()[order]
        self.nbytes, self._width = 0, 5.0 * max(size[0] // 40, 1)  # many pairs lie just on an edge

    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: geo.empirical_variogram(self.inputs[0], self.inputs[1], 20, 20 * self._width, device=device)

    def outputs(self, made: geo.EmpiricalVariogram) -> tuple[np.ndarray]:
        return (np.array([made.pairs, made.distance, made.gamma]),)

    def reference(self) -> np.ndarray:
        from scipy.signal import correlate

        z, ones = self._field, np.ones(self._field.shape)
        pairs, squares = np.rint(correlate(ones, ones)).ravel(), (correlate(z * z, ones) - correlate(z, z)).ravel()
        lags = 5 * np.hypot(*np.ix_(*(np.arange(1 - side, side) for side in z.shape))).ravel()
        bins = np.ceil(lags / self._width - 1e-12).astype(int)
        sums = np.array([np.bincount(bins, each)[1:21] for each in (pairs, pairs * lags, squares)])
        return np.vstack([sums[0] / 2, sums[1:] / sums[0]])

    def judge(self, result: np.ndarray) -> Deviation:
        expected = self.reference()
        return max(equality(result[0], expected[0]), deviation(result / expected, np.ones(expected.shape)))


class Thinning(Problem):
    def __init__(self, size: Size, seed: int) -> None:
        self.inputs, self.nbytes = (CORNER + np.random.default_rng(seed).integers(400, size=(size[0], 3)) / 8,), 0

    def bind(self, device: Device, *arrays: Array) -> Step:
        return lambda: geo.thin(self.inputs[0], 2.5, device=device)

    def reference(self) -> np.ndarray:
        order = np.argsort(self.inputs[0][:, 2], kind="stable")
        return np.sort(order[np.unique(self.inputs[0][order, :2] // 2.5, axis=0, return_index=True)[1]])


def _case(name: str, problem: Any, *sizes: Size, timed: tuple[Size, Size] | None = None, **options: Any) -> Case:
    """`timed` is the size for a GPU, and that for anything else."""
    usual: dict[str, Any] = {"tolerance": 1e-4, "reason": "what is promised for a model with a nugget"}
    sized = timed and TimedSizes(gpu=timed[0], cpu=timed[1], quick=timed[1])
    return Case(name=f"geo/{name}", problem=problem, sizes=sizes, timed=sized, **usual | options)


_MILLION = (999_894, 1_000_000), (4000, 4000)
_SUMS: dict[str, Any] = {"tolerance": 1e-5, "reason": "float32 sums of a few hundred terms at a time"}

CASES = (
    _case("krige-1m", functools.partial(Kriging, 12, None, has_peers=True), (12, 1), (1500, 701), timed=_MILLION),
    _case(
        "krige-1m-numpy",
        functools.partial(HostKriging, 12, None, has_peers=True),
        (300, 99),
        timed=_MILLION,
        clock="wall",
    ),
    *(
        _case(
            f"{kind}-{name}-{k}",
            functools.partial(Kriging, k, drift),
            (count // 3000 + 50, 77),
            timed=((count,) * 2, (count // 1000 + 100,) * 2),
            is_series=True,
        )
        for name, count in (("23k", 23_447), ("300k", 300_431), ("1m", 999_894))
        for k in (6, 12, 18)
        for kind, drift in (("ordinary", None), ("universal", "linear"))
    ),
    _case("krige-global", GlobalKriging, (2, 4), (193, 144), timed=((7176, 90_000), (200, 400)), clock="wall"),
    _case("krige-rounded", RoundedKriging, (300, 41)),
    _case("krige-block", BlockKriging, (999, 41)),
    _case("idw-all", Weighting, (3, 5), (1025, 513), timed=((100_000, 1_000_000), (1000, 2000)), **_SUMS),
    _case("adaptive-idw", functools.partial(Adapting, 12, 2), (1000, 300), **_SUMS),
    _case("adaptive-idw-3d", functools.partial(Adapting, None, 3), (300, 100), **_SUMS),
    _case("variogram", Pairing, (23, 21), (41, 30), timed=((377, 376), (41, 30)), clock="wall", **_SUMS),
    _case("thin", Thinning, (1,), (5001,), tolerance=0, reason="indices are exact"),
)
