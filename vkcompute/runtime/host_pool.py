"""Host memory that a discrete card reaches directly, for results and for `Device.host_array`.

It is the process's own memory, which is only registered with the driver. So a NumPy array in it is as good as any
other after the device has been closed or lost, and in a forked child.
"""

from __future__ import annotations

import functools
import os
import timeit
import weakref
from collections.abc import Callable

import numpy as np

from vkcompute.base import host_memory, hostcopy, owning
from vkcompute.base.integers import round_up
from vkcompute.runtime.backend import Backend, Memory, Region

SMALLEST = 128 << 10  # bytes; fewer are as quick through staging memory
_MOST_BYTES, _MEMORY_SHARE, _MOST_BLOCKS = 2 << 30, 8, 128
WINDOW_BYTES, _WINDOW_SHARE = 64 << 20, 8  # a window takes at most 1/8 of a card's memory
_SLOWEST_WINDOW = 2e9  # bytes a second, for one thread
_GRAIN = 64 << 10  # a multiple of any system's pages

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_count_fork)


def _is_quick_to_write(target: np.ndarray) -> bool:
    source = np.ones_like(target)
    return min(timeit.repeat(lambda: np.copyto(target, source), number=1, repeat=3)) < target.size / _SLOWEST_WINDOW


class _Block:
    def __init__(self, host: np.ndarray) -> None:
        self.host, self.start, self.size = host, host.ctypes.data, host.size
        self.memory: Memory = None  # its registration
        self.forks = _forks  # at that time
        self.borrower: Callable[[], object] = lambda: None  # a weak reference to the array that all its views keep
        self.pending: Callable[[], None] | None = None  # waits for its last transfer


class HostPool:
    """A block is lent whole to one array. Its stream's lock guards it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._blocks: list[_Block] = []  # the oldest first
        self.most_bytes = int(min(_MOST_BYTES, host_memory.total() / _MEMORY_SHARE))
        self.is_possible = backend.can_register and not backend.shares_memory and owning.is_possible()

    def nbytes(self) -> int:
        return sum(block.size for block in self._blocks)

    @functools.cached_property
    def window(self) -> Memory | None:
        """See `Backend.allocate_window`. A virtual machine may map it uncached, and so too slow to be of use."""
        if self._backend.info.limits.memory_bytes < _WINDOW_SHARE * WINDOW_BYTES:
            return None
        window = self._backend.allocate_window(WINDOW_BYTES)
        return window if window is not None and _is_quick_to_write(window.host[:SMALLEST]) else None

    def take(self, nbytes: int, is_bounded: bool) -> np.ndarray | None:
        """Flat uint8, or None if the driver refuses or, for a bounded request, live arrays have filled the pool."""
        fitting = [block for block in self._blocks if nbytes <= block.size <= 2 * nbytes and block.borrower() is None]
        block = min(fitting, key=lambda block: block.size) if fitting else self._grow(nbytes, is_bounded)
        if block is None:
            return None
        self._settle(block)
        array = np.frombuffer(block.host.data, np.uint8, nbytes)  # not a view, or views of it would not keep it alive
        block.borrower = weakref.ref(array)
        return array

    def start_transfer(self, region: Region, host: np.ndarray, upload: bool) -> Callable[[], None] | None:
        """If the flat bytes of `host` lie in the pool, queue their transfer, and give a function that waits for it."""
        found = self._find(host) if host.size >= SMALLEST else None
        if not found or not self._is_registered(block := found[0]):
            return None
        block.pending = self._backend.synchronize  # should an interrupt come before the next line has ended
        block.pending = self._backend.start_transfer(region, Region(block.memory, found[1], host.size), upload)
        return block.pending

    def holds(self, host: np.ndarray) -> bool:
        return host.flags.c_contiguous and self._find(host) is not None

    def _find(self, host: np.ndarray) -> tuple[_Block, int] | None:
        """The block in which a contiguous array lies, and its offset there."""
        if self._blocks and (nbytes := host.nbytes):
            address = host.__array_interface__["data"][0]
            for block in self._blocks:
                if 0 <= address - block.start <= block.size - nbytes:
                    return block, address - block.start
        return None

    def trim(self) -> None:
        for block in self._idle():
            self._release(block)

    def forget(self) -> None:
        """The device is gone. Live arrays keep their own memory."""
        self._blocks = []

    def _idle(self) -> list[_Block]:
        return [block for block in self._blocks if block.borrower() is None]

    def _grow(self, nbytes: int, is_bounded: bool) -> _Block | None:
        size = round_up(nbytes, _GRAIN)

        def has_room() -> bool:
            return self.nbytes() + size <= self.most_bytes and len(self._blocks) < _MOST_BLOCKS

        if is_bounded and size > self.most_bytes:
            return None
        for idle in self._idle():
            if not has_room():
                self._release(idle)
        if is_bounded and not has_room():
            return None
        block = _Block(host_memory.new_pages(size, huge=True))
        hostcopy.copy(block.host, np.broadcast_to(np.uint8(0), size))  # threads find the pages sooner than the driver
        self._blocks.append(block)
        if self._is_registered(block):
            return block
        self._blocks.remove(block)
        return None

    def _is_registered(self, block: _Block) -> bool:
        """After a fork, an older system gives this process new pages as it writes, and the card would keep the old."""
        if block.forks != _forks:
            self._unregister(block)
            block.forks = _forks
        if block.memory is None:
            block.memory = self._backend.register(block.host)
        return block.memory is not None

    def _settle(self, block: _Block) -> None:
        if block.pending:
            block.pending()
            block.pending = None

    def _unregister(self, block: _Block) -> None:
        self._settle(block)
        memory, block.memory = block.memory, None
        if memory is not None:
            self._backend.unregister(memory)

    def _release(self, block: _Block) -> None:
        self._unregister(block)
        self._blocks.remove(block)
