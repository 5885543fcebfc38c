"""Poisoned memory followed by guard values, which shows up unwritten elements, stray reads and overruns.

Work is run once with each poison. An element that holds the poison both times was never written; one that changes
with the poison came from memory that nothing wrote.
"""

from __future__ import annotations

import bisect
import operator
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div, round_up
from vkcompute.base.interrupts import WithBlock
from vkcompute.runtime import Array, Device
from vkcompute.runtime.backend import Fill, Launch, Memory, Region
from vkcompute.runtime.internals import region_of, stream_of
from vkcompute.runtime.pool import Lease
from vkcompute.toolchain.shader import interface_of

POISONS = (0x7FFBFDF9, 0x4B5A4C3D)  # NaN in floats of any width, and a large number; no byte is in both
GUARD_BYTES = 64 << 10  # enough for the spare invocations of a last group
_offset = operator.attrgetter("offset")


class _Guarded(NamedTuple):
    lease: Lease  # of the array and the guard after it
    nbytes: int
    guard: np.ndarray


def poison_bytes(poison: int, count: int) -> np.ndarray:
    return np.full(ceil_div(count, 4), poison, np.uint32).view(np.uint8)[:count]


class Guards(WithBlock):
    """Within `with Guards(device, poison):`, each new array of the device is poisoned and has a guard after it."""

    def __init__(self, device: Device, poison: int) -> None:
        self._stream, self._poison, self._largest_binding = stream_of(device), poison, device.limits.binding_bytes
        self._made: list[_Guarded] = []
        self._regions: defaultdict[Memory, list[Region]] = defaultdict(list)  # of the leases, in order

    def __enter__(self) -> Guards:
        self._is_open = self._watch_block()
        self._outer, self._stream.checker = self._stream.checker, self
        return self

    def _leave(self, error: BaseException | None) -> None:
        self._stream.checker = self._outer

    def reserve(self, nbytes: int) -> tuple[object, Region]:
        stream = self._stream
        if not self._is_open():  # an interrupt came before the block could end
            self._leave(None)
            return stream.reserve(nbytes)
        whole = round_up(nbytes, 4)
        # Each array has a guard of its own, or a copy that overran both its buffers would write guard upon guard.
        guard = poison_bytes(self._poison ^ 0x10101 * (1 + len(self._made) % 7), whole - nbytes + GUARD_BYTES)
        lease = stream.allocate(whole + GUARD_BYTES)
        memory, start, _ = lease.region
        if whole:  # not through the stream's `submit`: this is no part of a recording
            stream.use(lambda backend: backend.submit(Fill(Region(memory, start, whole), self._poison)))
        stream.write(Region(memory, start + nbytes, guard.size), guard, False)
        self._made.append(_Guarded(lease, nbytes, guard))
        bisect.insort(self._regions[memory], lease.region, key=_offset)
        return lease, Region(memory, start, nbytes)

    def rebound(self, launch: Launch) -> Launch:
        """The launch with the guards bound too, since some drivers drop writes past a binding."""
        buffers = tuple(
            region if buffer.is_measured else self._with_guard(region)
            for region, buffer in zip(launch.bindings.buffers, interface_of(launch.shader).buffer_elements, strict=True)
        )
        return launch._replace(bindings=launch.bindings._replace(buffers=buffers))

    def _lease_round(self, region: Region) -> Region | None:
        leases = self._regions[region.memory]
        at = bisect.bisect_right(leases, region.offset, key=_offset) - 1
        return leases[at] if at >= 0 and region.offset < leases[at].offset + leases[at].size else None

    def _with_guard(self, region: Region) -> Region:
        if whole := self._lease_round(region):
            return region._replace(size=min(whole.offset + whole.size - region.offset, self._largest_binding))
        return region

    def overrun(self, named: dict[str, Array]) -> str | None:
        """What was written past the end of an array, if anything."""
        names = {self._lease_round(region_of(array)): (name, array.dtype.itemsize) for name, array in named.items()}
        for lease, nbytes, guard in self._made:
            (memory, start, _), found = lease.region, np.empty_like(guard)
            self._stream.read(Region(memory, start + nbytes, guard.size), found)
            if changed := (np.flatnonzero(found != guard) + nbytes).tolist():
                name, size = names.get(lease.region, (f"an array of {nbytes:,} bytes", 1))
                first, last = changed[0] // size, changed[-1] // size
                span = f"element {first}" if first == last else f"elements {first} to {last}"
                return f"{name} was written past its end, at {span} of {nbytes // size}"
        return None


def unwritten(runs: list[np.ndarray]) -> np.ndarray:
    """For each byte of an array, given as each poison's run left it: whether it held the poison every time."""
    held = [run.reshape(-1).view(np.uint8) == poison_bytes(p, run.nbytes) for run, p in zip(runs, POISONS, strict=True)]
    return held[0] & held[1]
