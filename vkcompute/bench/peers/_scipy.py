"""SciPy: its filters on one core of the host, and its transform and tree on all."""

from collections.abc import Iterator

import numpy as np
import scipy
from scipy import fft, ndimage, signal, spatial

from vkcompute._case import Problem
from vkcompute.bench.peers import Entry, _ndimage
from vkcompute.image._cases import Filtering
from vkcompute.primitives._cases import Searching, Transforming

VERSIONS = {"scipy": scipy.__version__}


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering):
        yield from _ndimage.filters(problem, "scipy", ndimage, signal, np.asarray, np.asarray)
    elif isinstance(problem, Transforming):
        yield Entry("scipy.fft", lambda: fft.fftn(problem.inputs[0], workers=-1), np.asarray)
    elif isinstance(problem, Searching):
        points, targets = problem.inputs
        yield Entry("scipy.spatial.KDTree", lambda: spatial.KDTree(points).query(targets, problem.k, workers=-1), tuple)
