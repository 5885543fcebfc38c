"""Kriging in float64 on the host, for the neighbourhoods whose float32 solution a device doubts."""

import numpy as np

from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.geo.variogram import semivariance

_WORST_CONDITION = 1e12
_ENTRIES_AT_ONCE = 1 << 19


def krige_again(
    system: System, samples: SampleSet, targets: np.ndarray, externals: np.ndarray, neighbors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates and variances from each target's row of samples, in which -1 is none. NaN where it is singular."""
    results, counts = np.full((2, len(targets)), np.nan), (neighbors >= 0).sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, len(alike) * (count + 4) ** 2 // _ENTRIES_AT_ONCE + 1):
            points, columns = (each.astype(np.float64) for each in samples.rows(neighbors[rows, :count]))
            results[:, rows] = _solved(system, points - targets[rows, None], columns, externals[rows])
    return results[0], results[1]


def _solved(
    system: System, places: np.ndarray, columns: np.ndarray, externals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The textbook's bordered systems, for places from each target. Their parts are scaled to about 1."""
    count, sill = places.shape[1], 0 if system.mean is None else system.model.sill
    covariances = sill - semivariance(system.model, places[:, :, None] - places[:, None])
    unit = _or_1(np.abs(covariances).max(axis=(1, 2)))[:, None]
    centre, drifts = places.mean(axis=1, keepdims=True), columns[:, :, 1:] - columns[:, :1, 1:]
    size, sizes = (np.abs(each).max(axis=1, keepdims=True) for each in (places - centre, drifts))
    size, sizes = np.maximum(size, 1e-5 * _or_1(size.max(axis=2, keepdims=True))), _or_1(sizes)
    terms = system.terms(places - centre, drifts / sizes, size, False)
    at_target = system.terms(-centre, (externals[:, None] - columns[:, :1, 1:]) / sizes, size, True)[:, 0]
    matrices = np.block(
        [[covariances / unit[:, None], terms], [terms.swapaxes(1, 2), np.zeros((len(terms), *terms.shape[2:] * 2))]]
    )
    sides = np.concatenate([(sill - system.to_target(places)) / unit, at_target], axis=1)

    is_sound, weights = np.linalg.cond(matrices, 1) < _WORST_CONDITION, np.full(sides.shape, np.nan)
    weights[is_sound] = np.linalg.solve(matrices[is_sound], sides[is_sound, :, None])[..., 0]
    mean = columns[:, 0, 0] if system.mean is None else np.full(len(places), system.mean)
    estimate = mean + (weights[:, :count] * (columns[:, :, 0] - mean[:, None])).sum(axis=1)
    return estimate, np.maximum(sill - system.within_block - unit[:, 0] * (weights * sides).sum(axis=1), 0)


def _or_1(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)
