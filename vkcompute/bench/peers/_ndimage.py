"""The filters through SciPy's interface, which CuPy has too."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vkcompute.bench.peers import Entry
from vkcompute.image.cases import Filtering


def from_planes(planes: np.ndarray) -> np.ndarray:
    return np.clip(planes.transpose(1, 2, 0), 0, 255)


def filters(
    problem: Filtering,
    prefix: str,
    ndimage: Any,
    signal: Any,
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
