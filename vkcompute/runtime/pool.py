"""Device memory, cut from a few large slabs.

Drivers allocate slowly, and Vulkan's may allow only 4,096 allocations. A freed block can be handed out again at once,
with commands that use it still pending, since a device's commands run in order.
"""

from __future__ import annotations

import bisect
import itertools
from collections import deque

from vkcompute import _text
from vkcompute.errors import OutOfMemoryError
from vkcompute.runtime.backend import Backend, Memory, Region

ALIGNMENT = 256
ANYONE = object()
_SMALL = 1 << 20  # small blocks have slabs of their own, so that one of them never pins a large slab
_SMALL_SLAB = 8 << 20
_LARGE_SLAB = 64 << 20
_SLAB_STEP = 2 << 20
_IDLE_SHARE = 8  # before it grows, the pool gives back its empty slabs if they hold over 1/8 of the device's memory


class _Block:
    """A part of a slab, linked to the parts beside it."""

    __slots__ = ("after", "before", "free", "key", "memory", "offset", "size", "small")

    def __init__(self, memory: Memory, offset: int, size: int, small: bool) -> None:
        self.memory, self.offset, self.size, self.small = memory, offset, size, small
        self.before: _Block | None = None
        self.after: _Block | None = None
        self.free = False
        self.key = (0, 0)  # its place among the free blocks

    @property
    def is_slab(self) -> bool:
        return self.before is None and self.after is None


class Lease:
    """The right to a region. The memory returns to the pool when the last reference to this goes.

    `user` tells an export whether the content matters. It is None while nothing has touched the memory, a recording's
    token while only runs of that recording have, and else ANYONE.
    """

    __slots__ = ("_block", "_returned", "region", "user")

    def __init__(self, block: _Block, nbytes: int, returned: deque[_Block]) -> None:
        self._block, self._returned = block, returned
        self.region: Region = (block.memory, block.offset, nbytes)
        self.user: object = None

    def __del__(self) -> None:
        self._returned.append(self._block)  # any thread may get here, at any time, so this takes no lock


class Pool:
    """Best fit, with blocks split on allocation and joined with their free neighbours on return."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._free: dict[bool, list[_Block]] = {True: [], False: []}  # by whether small, each sorted by key
        self._returned: deque[_Block] = deque()
        self._serial = itertools.count()
        self._used = 0
        self.reserved = 0
        self.peak = 0  # the most that was in use at once

    def used(self) -> int:
        self._collect()
        return self._used

    def allocate(self, nbytes: int) -> Lease:
        self._collect()
        size = max(ALIGNMENT, nbytes + -nbytes % ALIGNMENT)
        block = self._best_fit(size) or self._grow(size)
        if block.size > size:
            rest = _Block(block.memory, block.offset + size, block.size - size, block.small)
            rest.before, rest.after = block, block.after
            if block.after:
                block.after.before = rest
            block.size, block.after = size, rest
            self._list(rest)
        self._used += size
        self.peak = max(self.peak, self._used)
        return Lease(block, nbytes, self._returned)

    def trim(self) -> None:
        """Give every empty slab back to the driver."""
        self._collect()
        self._backend.synchronize()
        for block in self._empty_slabs():
            self._unlist(block)
            self.reserved -= block.size
            self._backend.release(block.memory)

    def _empty_slabs(self) -> list[_Block]:
        return [block for blocks in self._free.values() for block in blocks if block.is_slab]

    def _best_fit(self, size: int) -> _Block | None:
        blocks = self._free[size <= _SMALL]
        for at in range(bisect.bisect_left(blocks, (size, -1), key=_key), len(blocks)):
            block = blocks[at]
            if not block.is_slab or block.size <= max(
                _LARGE_SLAB, 4 * size
            ):  # else it would pin far more than it needs
                self._unlist(block)
                return block
        return None

    def _grow(self, size: int) -> _Block:
        limits = self._backend.info.limits
        asked = f"{self._backend.info.id}: cannot allocate {_text.size(size)}"
        if size > limits.allocation_bytes:
            raise OutOfMemoryError(f"{asked}: one array can take at most {_text.size(limits.allocation_bytes)}")
        if sum(block.size for block in self._empty_slabs()) > limits.memory_bytes // _IDLE_SHARE:
            self.trim()
        roomy = _SMALL_SLAB if size <= _SMALL else max(_LARGE_SLAB, size + -size % _SLAB_STEP)
        slab = self._new_slab(min(roomy, limits.allocation_bytes // ALIGNMENT * ALIGNMENT), size <= _SMALL)
        if slab is None:
            self.trim()
            slab = self._new_slab(size, size <= _SMALL)
        if slab is None:
            raise OutOfMemoryError(
                f"{asked}: the device has {_text.size(limits.memory_bytes)}, "
                f"of which this process's arrays hold {_text.size(self._used)}"
            )
        return slab

    def _new_slab(self, size: int, small: bool) -> _Block | None:
        if self.reserved + size > self._backend.info.limits.memory_bytes:
            return None  # a CPU driver would grant it, and the process be killed on using it
        try:
            slab = _Block(self._backend.allocate(size), 0, size, small)
        except OutOfMemoryError:
            return None
        self.reserved += size
        return slab

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._used -= block.size
            if block.before and block.before.free:
                self._unlist(block.before)
                block = _join(block.before, block)
            if block.after and block.after.free:
                self._unlist(block.after)
                block = _join(block, block.after)
            self._list(block)

    def _list(self, block: _Block) -> None:
        block.free, block.key = True, (block.size, next(self._serial))
        bisect.insort(self._free[block.small], block, key=_key)

    def _unlist(self, block: _Block) -> None:
        blocks = self._free[block.small]
        del blocks[bisect.bisect_left(blocks, block.key, key=_key)]
        block.free = False


def _key(block: _Block) -> tuple[int, int]:
    return block.key


def _join(first: _Block, second: _Block) -> _Block:
    first.size += second.size
    first.after = second.after
    if second.after:
        second.after.before = first
    return first
