"""SciPy: its filters on one core of the host, and its transform and tree on all."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy
from scipy import fft, ndimage, signal, spatial

from vkcompute.bench.peers import Entry, _kriging, _ndimage
from vkcompute.geo.cases import Kriging
from vkcompute.image.cases import Filtering
from vkcompute.operations.case import Problem
from vkcompute.primitives.cases import Searching, Transforming

VERSIONS = {"scipy": scipy.__version__}
_BATCH = 512  # systems, which then stay in the cache


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering):
        yield from _ndimage.filters(problem, "scipy", ndimage, signal, np.asarray, np.asarray)
    elif isinstance(problem, Transforming):
        yield Entry("scipy.fft", lambda: fft.fftn(problem.inputs[0], workers=-1), np.asarray)
    elif isinstance(problem, Searching):
        points, targets = problem.inputs
        yield Entry("scipy.spatial.KDTree", lambda: spatial.KDTree(points).query(targets, problem.k, workers=-1), tuple)
    elif isinstance(problem, Kriging) and problem.has_peers:
        yield Entry("cKDTree and numpy.linalg.solve", functools.partial(_krige, problem), np.asarray)


def _krige(problem: Kriging) -> np.ndarray:
    (points, values, targets), k = problem.inputs, problem.neighbors
    distances, near = spatial.cKDTree(points, balanced_tree=False).query(targets, k, workers=-1)
    results = np.empty((2, len(targets)))
    for start in range(0, len(targets), _BATCH):
        part = slice(start, start + _BATCH)
        matrices, sides = _kriging.systems(problem, points[near[part]], distances[part], np)
        weights = np.linalg.solve(matrices, sides[..., None])[..., 0]
        results[:, part] = (weights[:, :k] * values[near[part]]).sum(axis=1), (weights * sides).sum(axis=1)
    return results
