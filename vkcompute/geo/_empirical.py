"""Variograms from samples: the empirical one, and a model fitted to it."""

import math
from typing import Any

import numpy as np

from vkcompute._arguments import Progress, option, positive_number, real_numbers, reporter, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.geo._samples import SampleSet, warn
from vkcompute.geo._types import EmpiricalVariogram, NoPairsError
from vkcompute.geo._variogram import Variogram, rotation, shape_of
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.shipped import kernel

_GROUP, _RUN, _BINS_A_LAUNCH, _MOST_BINS = 128, 1024, 16, 256
_PAIRS_A_LAUNCH, _PAIRS_ON_A_CPU = 1 << 32, 1 << 27
_CUTOFF = 0.33333  # of the diagonal, as in gstat
_USUAL_KINDS = ("spherical", "exponential", "gaussian")
_LEAST_STRUCTURE = 0.05  # of the variogram's height: the rise across the bins below which a fit is all nugget
_SMOOTH_NUGGET = 1e-3  # of its rise across the bins, which a fitted Gaussian or hole model has at least


def empirical_variogram(
    points: Any,
    values: Any,
    bins: int = 15,
    cutoff: float | None = None,
    *,
    azimuth: float | None = None,
    dip: float = 0,
    tolerance: float = 22.5,
    missing: Any = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> EmpiricalVariogram:
    """Half the mean squared difference of all pairs, in equal bins up to `cutoff`: by default a third of the diagonal.

    With `azimuth` (degrees clockwise from north) and in 3D `dip`, only pairs within `tolerance` of that line count.
    """
    what = "empirical_variogram"
    bins, cone = whole_number(bins, 1, _MOST_BINS, f"{what}: bins"), positive_number(tolerance, f"{what}: tolerance")
    if azimuth is None and dip:
        raise ArgumentError(f"{what}: dip needs an azimuth too")
    direction = rotation(*real_numbers([azimuth or 0, dip], (2,), f"{what}: azimuth and dip"))[0]
    samples = SampleSet(points, values, None, missing, device, what)
    if len(samples) < 2:
        raise ArgumentError(f"{what}: needs at least 2 distinct samples, got 1")
    diagonal = math.hypot(*(np.ptp(axis) for axis in samples.points.T))
    width = (_CUTOFF * diagonal if cutoff is None else positive_number(cutoff, f"{what}: cutoff")) / bins
    least_cosine = 0 if azimuth is None or cone >= 90 else math.cos(math.radians(cone))
    pairs, past_edges, squares = _sums(
        samples, bins, progress, direction=direction, least_cosine=least_cosine, per_bin=1 / (width * samples.scale)
    )
    used = np.flatnonzero(pairs)
    if not len(used):
        along = "" if azimuth is None else " in that direction"
        raise NoPairsError(f"{what}: no pair of samples lies within the cutoff of {width * bins:g}{along}")
    gamma = squares[used] / pairs[used] / 2 * samples.deviations[0] ** 2
    return EmpiricalVariogram(
        (used + past_edges[used] / pairs[used]) * width, gamma, pairs[used].astype(np.int64), azimuth, dip
    )


def _sums(samples: SampleSet, bins: int, progress: Progress | None, **constants: Any) -> np.ndarray:
    device, count, values = samples.device, len(samples), samples.scaled(samples.columns)
    totals = np.zeros((-(-bins // _BINS_A_LAUNCH), _BINS_A_LAUNCH, 3))
    step = max((_PAIRS_A_LAUNCH if device.is_gpu else _PAIRS_ON_A_CPU) // count // _GROUP, 1) * _GROUP
    for first in range(0, count, step):
        reporter(progress, "empirical_variogram")(f"pairing on {device.id}", first * first // 2, count * count // 2)
        groups, runs = -(-min(step, count - first) // _GROUP), -(-min(first + step, count) // _RUN)
        sums = device.empty((groups * runs, _BINS_A_LAUNCH, 3), np.float32)
        for number, total in enumerate(totals):
            where = {"count": count, "axes": samples.axes, "first": first, "first_bin": number * _BINS_A_LAUNCH}
            kernel(device, "geo/pairs")(
                (groups * _GROUP, runs), samples.tree.points, values, sums, **where, **constants
            )
            total += sums.numpy().sum(axis=0, dtype=np.float64)
    return totals.reshape(-1, 3)[:bins].T


def fit_variogram(empirical: EmpiricalVariogram, kind: str | None = None, *, nugget: float | None = None) -> Variogram:
    """The model nearest to an empirical variogram by least squares, with each bin weighted by its pairs over its
    squared distance. Without a `kind` it is the best of spherical, exponential and Gaussian. `nugget` fixes that."""
    if not isinstance(empirical, EmpiricalVariogram):
        raise ArgumentTypeError(f"fit_variogram: expected an EmpiricalVariogram, got {type(empirical).__name__}")
    if kind is not None:
        option(kind, Variogram.KINDS, "fit_variogram: kind")
    if nugget is not None and float(real_numbers(nugget, (), "fit_variogram: nugget")) < 0:
        raise ArgumentError(f"fit_variogram: nugget: expected 0 or more, got {nugget}")
    shape = (np.size(empirical.distance),)
    h, gamma, pairs = (
        real_numbers(getattr(empirical, name), shape, f"fit_variogram: {name}")
        for name in ("distance", "gamma", "pairs")
    )
    if len(h) < 3 or min(h.min(), pairs.min()) <= 0:
        raise ArgumentError(
            f"fit_variogram: needs at least 3 bins with pairs, got {len(h)}; take more samples or a longer cutoff"
        )
    if not gamma.any():
        raise ArgumentError("fit_variogram: the values are all the same, so they have no variogram")
    fits = [_fitted(each, h, gamma, np.sqrt(pairs) / h, nugget) for each in ([kind] if kind else _USUAL_KINDS)]
    model = min(fits, key=lambda fit: fit[0] * _handicap(fit[1], h))[1]
    if np.ptp(model(h)) < _LEAST_STRUCTURE * model(h).max():
        warn(
            "the fit is all nugget: near samples are no more alike than far ones, so kriging will give their mean. "
            "Try a shorter cutoff, the logarithm of skewed values, or leaving out extreme ones"
        )
        if nugget is None:
            return Variogram(
                kind or "spherical", 0, model.range, float(model(h).mean()), exponent=model.structures[0].exponent
            )
    return model


def _handicap(model: Variogram, h: np.ndarray) -> float:
    """On a Gaussian model's misfit, since its estimates overshoot. With no sill in sight it only mimics a trend."""
    return 1 if model.kind != "gaussian" else 1.5 if model.range <= h.max() else 1e9


def _fitted(
    kind: str, h: np.ndarray, gamma: np.ndarray, roots: np.ndarray, nugget: float | None
) -> tuple[float, Variogram]:
    """The sills are linear, so only the range's logarithm, or the exponent, is searched for."""
    from scipy import optimize

    roots, floor = (
        roots / roots.max() / gamma.max(),
        _SMOOTH_NUGGET if kind in ("gaussian", "hole") and nugget is None else 0,
    )

    def arguments(x: float) -> dict[str, Any]:
        return {"range": 1, "exponent": x} if kind == "power" else {"range": 1 if kind == "linear" else math.exp(x)}

    def rises(x: float) -> np.ndarray:
        form = arguments(x)
        return shape_of(kind, h / form["range"], form.get("exponent"))

    def sills(x: float) -> tuple[np.ndarray, float]:
        columns = np.column_stack([rises(x) + floor * rises(x).max(), np.full(len(h), nugget is None)])
        return optimize.nnls(columns * roots[:, None], (gamma - (nugget or 0)) * roots)

    trials = (
        np.linspace(0.02, 1.98, 99)
        if kind == "power"
        else np.linspace(math.log(h.min() / 2), math.log(10 * h.max()), 200)
    )
    best = int(np.argmin([sills(x)[1] for x in trials]))
    bounds = trials[max(best - 1, 0)], trials[min(best + 1, len(trials) - 1)]
    x = optimize.minimize_scalar(lambda x: sills(x)[1], bounds=bounds, method="bounded", options={"xatol": 1e-9}).x
    (sill, free), misfit = sills(x)
    return misfit, Variogram(
        kind, sill, nugget=free + floor * sill * rises(x).max() if nugget is None else nugget, **arguments(x)
    )
