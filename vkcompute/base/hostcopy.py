"""Copying host memory with several threads. One thread copies far slower than the bus to a GPU does."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from vkcompute.base.interrupts import locked

_BYTES_A_THREAD = 1 << 20
_PIECE_BYTES = 1 << 20
_HEAD_START = 1 << 20  # bytes that the caller copies while the others wake, so that it need not sleep until they end
_THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


class _Piece:
    """A piece of a copy, made by whichever thread gets to it first."""

    def __init__(self, target: np.ndarray, source: np.ndarray) -> None:
        self._todo: tuple[np.ndarray, np.ndarray] | None = (target, source)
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


class Copying(NamedTuple):
    pieces: list[_Piece]

    def finish(self) -> None:
        """The caller makes the pieces that no thread has begun."""
        for piece in self.pieces:
            piece.finish()


def start(copies: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Copying]:
    """Have threads copy into each target from its source, in order, while the caller goes on.

    If the caller is interrupted, they still write to the targets, which they keep alive.
    """
    started: list[Copying] = []
    queues = itertools.cycle(_queues(os.getpid())[: _THREADS - 1] or [SimpleQueue()])
    for target, source in copies:
        count = 0 if target is source else max(round(source.nbytes / _PIECE_BYTES), 1)
        ends = [len(source) * (piece + 1) // count for piece in range(count)]
        pieces = [_Piece(target[start:end], source[start:end]) for start, end in itertools.pairwise([0, *ends])]
        for piece in pieces[0 if started else 1 :]:
            next(queues).put(piece)
        started.append(Copying(pieces))
    return started


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copy between arrays of one shape and dtype. However it ends, no thread goes on writing to `target`."""
    count = min(_THREADS, (source.nbytes - _HEAD_START) // _BYTES_A_THREAD)
    if count < 2:
        np.copyto(target, source)
        return
    head = len(source) * _HEAD_START // source.nbytes
    ends = [head + (len(source) - head) * (piece + 1) // count for piece in range(count)]
    pieces = [_Piece(target[start:end], source[start:end]) for start, end in itertools.pairwise([0, *ends])]
    try:
        for piece, queue in zip(pieces[1:], _queues(os.getpid()), strict=False):
            queue.put(piece)
        for piece in pieces:
            piece.finish()
    except BaseException:
        while pieces:
            with contextlib.suppress(KeyboardInterrupt):  # a second Ctrl-C must wait, too
                pieces[-1].cancel()
                pieces.pop()
        raise
