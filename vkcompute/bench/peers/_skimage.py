"""scikit-image's marching cubes."""

import functools
import importlib.metadata
from collections.abc import Iterator

from skimage import measure

from vkcompute.bench.peers import Entry
from vkcompute.mesh.cases import Marching
from vkcompute.operations.case import Problem

VERSIONS = {"scikit-image": importlib.metadata.version("scikit-image")}


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Marching):
        step = functools.partial(measure.marching_cubes, problem.inputs[0], problem.level)
        yield Entry("skimage.marching_cubes", step, lambda made: made[:3])
