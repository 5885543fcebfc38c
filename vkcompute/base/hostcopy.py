"""Copying host memory with several threads. One thread copies far slower than the bus to a GPU does."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

import numpy as np

from vkcompute.base.interrupts import locked

_BYTES_A_THREAD = 1 << 20
_BUS_THREADS = 3  # beside the caller; more copy no quicker, and take its turns at the interpreter
_HEAD_START = 1 << 20  # bytes that the caller copies while the others wake, so that it need not sleep until they end
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)

Copy = tuple[np.ndarray, np.ndarray]  # a target and its source


class _Piece:
    """A piece of a copy, made by whichever thread gets to it first."""

    def __init__(self, target: np.ndarray, source: np.ndarray) -> None:
        self._todo: Copy | None = (target, source)
        self._lock = threading.RLock()

    @locked
    def finish(self) -> None:
        if self._todo:
            np.copyto(*self._todo)
            self._todo = None

    @locked
    def cancel(self) -> None:
        """Waits, if another thread has begun it."""
        self._todo = None


@functools.cache
def _queues(process: int) -> list[SimpleQueue[_Piece]]:
    """One for each copying thread, so that all wake at once. A forked child has none of its parent's threads."""
    queues: list[SimpleQueue[_Piece]] = []
    with contextlib.suppress(RuntimeError):  # no more threads can be started, so the caller copies more pieces
        for _ in range(_THREADS - 1):
            pieces: SimpleQueue[_Piece] = SimpleQueue()
            threading.Thread(target=_serve, args=[pieces], name="vkcompute-copy", daemon=True).start()
            queues.append(pieces)
    return queues


def _serve(pieces: SimpleQueue[_Piece]) -> None:
    while True:
        with contextlib.suppress(Exception):  # the caller meets it again, when it tries the piece itself
            pieces.get().finish()


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copy between arrays of one shape and dtype. However it ends, no thread goes on writing to `target`."""
    count = min(_THREADS, (source.nbytes - _HEAD_START) // _BYTES_A_THREAD)
    if count < 2:
        np.copyto(target, source)
        return
    head = len(source) * _HEAD_START // source.nbytes
    pieces = _cut(target, source, [head + (len(source) - head) * (piece + 1) // count for piece in range(count)])
    _make([pieces], count - 1, lambda _: None)


def copy_ahead(batches: Sequence[Sequence[Copy]], then: Callable[[int], None]) -> None:
    """Call `then` with each batch's number once its copies are made, while threads go on with the later batches.

    It is meant for writing across a bus, which few threads fill. However it ends, none goes on writing.
    """
    threads, cut = min(_BUS_THREADS, _THREADS - 1), []
    for number, batch in enumerate(batches):
        cut.append(pieces := list[_Piece]())
        for target, source in batch:
            count = max(min(threads + (number == 0), source.nbytes // _BYTES_A_THREAD), 1)
            pieces += _cut(target, source, [len(source) * (piece + 1) // count for piece in range(count)])
    _make(cut, threads, then)


def _cut(target: np.ndarray, source: np.ndarray, ends: list[int]) -> list[_Piece]:
    return [_Piece(target[start:end], source[start:end]) for start, end in itertools.pairwise([0, *ends])]


def _make(batches: list[list[_Piece]], threads: int, then: Callable[[int], None]) -> None:
    """The caller makes the first piece, and any that no thread has begun when it needs them."""
    pieces = [piece for batch in batches for piece in batch]
    try:
        for piece, queue in zip(pieces[1:], itertools.cycle(_queues(os.getpid())[:threads]), strict=False):
            queue.put(piece)
        for number, batch in enumerate(batches):
            for piece in batch:
                piece.finish()
            then(number)
    except BaseException:
        while pieces:
            with contextlib.suppress(KeyboardInterrupt):  # a second Ctrl-C must wait, too
                pieces[-1].cancel()
                pieces.pop()
        raise
