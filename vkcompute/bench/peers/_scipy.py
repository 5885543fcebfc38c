"""SciPy, on one core of the host."""

from collections.abc import Iterator

import numpy as np
import scipy
from scipy import ndimage, signal

from vkcompute._case import Problem
from vkcompute.bench.peers import Entry, _ndimage
from vkcompute.image._cases import Filtering

VERSIONS = {"scipy": scipy.__version__}


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering):
        yield from _ndimage.filters(problem, "scipy", ndimage, signal, np.asarray, np.asarray)
