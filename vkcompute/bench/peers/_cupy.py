"""CuPy: its filters, transforms and tree, its transfers and its launches."""

import functools
from collections.abc import Iterator
from typing import Any

import cupy
import cupyx
import numpy as np
from cupyx.scipy import fft, ndimage, spatial

from vkcompute.base.integers import ceil_div
from vkcompute.bench.peers import Entry, _scipy
from vkcompute.check.engine_cases import Download, Launches, Replay, RoundTrip, Upload
from vkcompute.image.cases import Blurring, Filtering, HostFiltering
from vkcompute.operations.case import Problem
from vkcompute.primitives.cases import Searching, Transforming
from vkcompute.primitives.matmul_cases import Multiplying

VERSIONS = {"cupy": cupy.__version__}

_SAXPY = """
extern "C" __global__ void saxpy(const float* x, float* y, float a, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}"""


def entries(problem: Problem) -> Iterator[Entry]:
    if isinstance(problem, HostFiltering):
        sigmas = problem.argument, problem.argument, 0
        yield Entry(
            "cupyx.ndimage.gaussian_filter",
            lambda: ndimage.gaussian_filter(cupy.asarray(problem.image), sigmas, mode=problem.mode).get(),
        )
    elif isinstance(problem, Filtering | Blurring):
        yield from _scipy.filters(problem, "cupyx", cupy, ndimage, fft, cupy.asnumpy)
    elif isinstance(problem, Download):
        yield _pinned_transfer(problem)
    elif isinstance(problem, RoundTrip):
        yield Entry("cupy.asarray and get", lambda: cupy.asarray(problem.inputs[0]).get())
    elif isinstance(problem, Launches):
        yield _launches(problem)
    elif isinstance(problem, Transforming):
        yield Entry("cuFFT", functools.partial(cupy.fft.fftn, cupy.asarray(problem.inputs[0])), cupy.asnumpy)
    elif isinstance(problem, Multiplying):  # CuPy sums halves in float32, and uses no TF32 unless CUPY_TF32 is set
        yield Entry("cuBLAS", functools.partial(cupy.matmul, *map(cupy.asarray, problem.inputs)), cupy.asnumpy)
    elif isinstance(problem, Searching):
        points, targets = map(cupy.asarray, problem.inputs)
        yield Entry("cupyx.spatial.KDTree", lambda: spatial.KDTree(points).query(targets, problem.k), _on_host)


def _on_host(arrays: tuple[Any, ...]) -> tuple[np.ndarray, ...]:
    return tuple(map(cupy.asnumpy, arrays))


def _pinned_transfer(problem: Download) -> Entry:
    pinned, resident = cupyx.empty_like_pinned(problem.inputs[0]), cupy.asarray(problem.inputs[0])
    if not isinstance(problem, Upload):
        return Entry("cupy get, into pinned memory", lambda: resident.get(out=pinned))
    resident.get(out=pinned)
    resident.fill(0)
    return Entry("cupy set, from pinned memory", lambda: resident.set(pinned), lambda _: resident.get())


def _launches(problem: Launches) -> Entry:
    kernel, (x, y) = cupy.RawKernel(_SAXPY, "saxpy"), map(cupy.asarray, problem.inputs)
    launch = (ceil_div(x.size, 256),), (256,), (x, y, np.float32(problem.a), np.uint32(x.size))

    def step() -> Any:
        for _ in range(problem.calls):
            kernel(*launch)
        return y

    if not isinstance(problem, Replay):
        return Entry("cupy.RawKernel", step, cupy.asnumpy)
    kernel.compile()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        step()
        graph = stream.end_capture()

    def replay() -> tuple[Any, ...]:
        graph.launch()
        return y, x, kernel  # which keeps alive what the graph has only the addresses of

    return Entry("cupy.RawKernel in a CUDA graph", replay, lambda made: made[0].get())
