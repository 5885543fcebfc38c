"""Copying host memory with several threads. One thread copies far slower than the bus to a GPU does."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

_BYTES_A_THREAD = 3 << 20
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "vkcompute-copy")


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copy between arrays of one shape and dtype."""
    parts = min(_THREADS, source.nbytes // _BYTES_A_THREAD)
    if parts < 2:
        np.copyto(target, source)
        return
    cuts = [slice(len(source) * part // parts, len(source) * (part + 1) // parts) for part in range(parts)]
    started = []
    try:
        while len(cuts) > 1:
            try:
                started.append(_executor(os.getpid()).submit(np.copyto, target[cuts[-1]], source[cuts[-1]]))
            except RuntimeError:  # the interpreter is shutting down, and runs no more threads
                break
            cuts.pop()
        np.copyto(target[: cuts[-1].stop], source[: cuts[-1].stop])
    finally:
        wait(started)
    for future in started:
        future.result()
