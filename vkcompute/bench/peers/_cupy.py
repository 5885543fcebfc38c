"""CuPy: its filters, transforms and tree, its transfers and its launches."""

import functools
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from cupyx.scipy import ndimage, signal, spatial

from vkcompute.base.integers import ceil_div
from vkcompute.bench.peers import Entry, _scipy
from vkcompute.check.engine_cases import Launches, RoundTrip
from vkcompute.image.cases import Filtering
from vkcompute.operations.case import Problem
from vkcompute.primitives.cases import Searching, Transforming

VERSIONS = {"cupy": cupy.__version__}

_SAXPY = """
extern "C" __global__ void saxpy(const float* x, float* y, float a, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}"""


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, Filtering):
        yield from _scipy.filters(problem, "cupyx", ndimage, signal, cupy.asarray, cupy.asnumpy)
    elif isinstance(problem, RoundTrip):
        yield Entry("cupy.asarray and get", lambda: cupy.asarray(problem.inputs[0]).get())
    elif isinstance(problem, Launches):
        yield _launches(problem)
    elif isinstance(problem, Transforming):
        yield Entry("cuFFT", functools.partial(cupy.fft.fftn, cupy.asarray(problem.inputs[0])), cupy.asnumpy)
    elif isinstance(problem, Searching):
        points, targets = map(cupy.asarray, problem.inputs)
        yield Entry("cupyx.spatial.KDTree", lambda: spatial.KDTree(points).query(targets, problem.k), _on_host)


def _on_host(arrays: tuple[Any, ...]) -> tuple[np.ndarray, ...]:
    return tuple(map(cupy.asnumpy, arrays))


def _launches(problem: Launches) -> Entry:
    kernel, (x, y) = cupy.RawKernel(_SAXPY, "saxpy"), map(cupy.asarray, problem.inputs)
    launch = (ceil_div(x.size, 256),), (256,), (x, y, np.float32(problem.a), np.uint32(x.size))

    def step() -> Any:
        for _ in range(problem.calls):
            kernel(*launch)
        return y

    return Entry("cupy.RawKernel", step, cupy.asnumpy)
