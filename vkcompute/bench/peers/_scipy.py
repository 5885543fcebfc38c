"""SciPy: its filters on one core of the host, and its transform and tree on all.

CuPy has the same interface, so the filters and kriging's systems take either library.
"""

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
import scipy
from scipy import fft, ndimage, signal, spatial

from vkcompute.bench.peers import Entry
from vkcompute.geo.cases import Kriging
from vkcompute.image.cases import Filtering
from vkcompute.operations.case import Problem
from vkcompute.primitives.cases import Searching, Transforming

VERSIONS = {"scipy": scipy.__version__}
_BATCH = 512  # systems, which then stay in the cache


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering):
        yield from filters(problem, "scipy", ndimage, signal, np.asarray, np.asarray)
    elif isinstance(problem, Transforming):
        yield Entry("scipy.fft", lambda: fft.fftn(problem.inputs[0], workers=-1))
    elif isinstance(problem, Searching):
        points, targets = problem.inputs
        yield Entry("scipy.spatial.KDTree", lambda: spatial.KDTree(points).query(targets, problem.k, workers=-1), tuple)
    elif isinstance(problem, Kriging) and problem.has_peers:
        yield Entry("cKDTree and numpy.linalg.solve", functools.partial(_krige, problem))


def from_planes(planes: np.ndarray) -> np.ndarray:
    return np.clip(planes.transpose(1, 2, 0), 0, 255)


def filters(
    problem: Filtering,
    prefix: str,
    ndimage: ModuleType,
    signal: ModuleType,
    upload: Callable[[Any], Any],
    fetch: Callable[[Any], Any],
) -> Iterator[Entry]:
    image, size = upload(problem.image), problem.argument
    options = {"output": upload(np.empty_like(problem.image)), "mode": problem.mode}

    def entry(name: str, argument: Any) -> Entry:
        step = functools.partial(getattr(ndimage, name), image, argument, **options)
        return Entry(f"{prefix}.ndimage.{name}", step, fetch)

    if problem.kind == "box":
        yield entry("uniform_filter", (size, size, 1))
    elif problem.kind == "gaussian":
        yield entry("gaussian_filter", (size, size, 0))
    else:
        taps = problem.taps.astype(np.float32)
        if problem.kind == "correlate":  # ndimage does not saturate, which a sharpened image needs
            yield entry("correlate", upload(taps[:, :, None]))
        planes = upload(np.ascontiguousarray(problem.image.transpose(2, 0, 1), np.float32))
        turned = upload(taps[None, ::-1, ::-1].copy())
        yield Entry(
            f"{prefix}.signal.fftconvolve",
            lambda: signal.fftconvolve(planes, turned, mode="same", axes=(1, 2)),
            lambda made: from_planes(fetch(made)),
        )


def kriging_systems(problem: Kriging, places: Any, distances: Any, xp: ModuleType) -> tuple[Any, Any]:
    """Ordinary kriging's matrices and right sides for a spherical model, from each target's neighbours."""
    (count, k), model = distances.shape, problem.model

    def gamma(h: Any) -> Any:
        h = xp.minimum(h * (1 / model.range), 1)
        return model.nugget + h * (1.5 * model.partial_sill - 0.5 * model.partial_sill * h * h)

    matrices, sides = xp.ones((count, k + 1, k + 1), places.dtype), xp.ones((count, k + 1), places.dtype)
    x, y = (places[:, :, None, axis] - places[:, None, :, axis] for axis in range(2))
    matrices[:, :k, :k], sides[:, :k] = gamma(xp.sqrt(x * x + y * y)), gamma(distances)
    matrices.reshape(count, -1)[:, :: k + 2] = 0
    return matrices, sides


def _krige(problem: Kriging) -> np.ndarray:
    (points, values, targets), k = problem.inputs, problem.neighbors
    distances, near = spatial.cKDTree(points, balanced_tree=False).query(targets, k, workers=-1)
    results = np.empty((2, len(targets)))
    for start in range(0, len(targets), _BATCH):
        part = slice(start, start + _BATCH)
        matrices, sides = kriging_systems(problem, points[near[part]], distances[part], np)
        weights = np.linalg.solve(matrices, sides[..., None])[..., 0]
        results[:, part] = (weights[:, :k] * values[near[part]]).sum(axis=1), (weights * sides).sum(axis=1)
    return results
