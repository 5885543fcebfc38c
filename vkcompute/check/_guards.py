"""Poisoned memory followed by guard values, which shows up unwritten elements, stray reads and overruns.

Work is run once with each poison. An element that holds the poison both times was never written; one that changes
with the poison came from memory that nothing wrote.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.base.interrupts import WithBlock
from vkcompute.runtime.array import Array, Store
from vkcompute.runtime.backend import Fill, Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.pool import Lease

POISONS = (0x7FFBFDF9, 0x4B5A4C3D)  # NaN in floats of any width, and a large number; no byte is in both
GUARD_BYTES = 64 << 10  # enough for the spare invocations of a last group


class _Guarded(NamedTuple):
    lease: Lease
    store: Store
    nbytes: int
    guard: np.ndarray


def poison_bytes(poison: int, count: int) -> np.ndarray:
    return np.full(ceil_div(count, 4), poison, np.uint32).view(np.uint8)[:count]


class Guards(WithBlock):
    """Within `with Guards(device, poison):`, each new array of the device is poisoned and has a guard after it."""

    def __init__(self, device: Device, poison: int) -> None:
        self._device, self._poison = device, poison
        self._made: list[_Guarded] = []

    def __enter__(self) -> Guards:
        self._is_open = self._watch_block()
        self._outer, self._device._reserve = self._device._reserve, self._reserve
        return self

    def _leave(self, error: BaseException | None) -> None:
        self._device._reserve = self._outer

    def _reserve(self, nbytes: int) -> tuple[Store, Region]:
        if not self._is_open():  # an interrupt came before the block could end
            self._leave(None)
            return self._outer(nbytes)
        whole = nbytes + -nbytes % 4
        # Each array has a guard of its own, or a copy that overran both its buffers would write guard upon guard.
        guard = poison_bytes(self._poison ^ 0x10101 * (1 + len(self._made) % 7), whole - nbytes + GUARD_BYTES)
        stream = self._device._stream
        lease = stream.allocate(whole + GUARD_BYTES)
        memory, start, _ = lease.region
        if whole:  # not through the stream's `submit`: this is no part of a recording
            stream.use(lambda backend: backend.submit(Fill((memory, start, whole), self._poison)))
        stream.write((memory, start + nbytes, guard.size), guard)
        store = Store(lease, guarded=lease.region)
        self._made.append(_Guarded(lease, store, nbytes, guard))
        return store, (memory, start, nbytes)

    def overrun(self, named: dict[str, Array]) -> str | None:
        """What was written past the end of an array, if anything."""
        names = {id(array._store): (name, array.dtype.itemsize) for name, array in named.items()}
        for lease, store, nbytes, guard in self._made:
            (memory, start, _), found = lease.region, np.empty_like(guard)
            self._device._stream.read((memory, start + nbytes, guard.size), found)
            if changed := (np.flatnonzero(found != guard) + nbytes).tolist():
                name, size = names.get(id(store), (f"an array of {nbytes:,} bytes", 1))
                first, last = changed[0] // size, changed[-1] // size
                span = f"element {first}" if first == last else f"elements {first} to {last}"
                return f"{name} was written past its end, at {span} of {nbytes // size}"
        return None


def unwritten(runs: list[np.ndarray]) -> np.ndarray:
    """For each byte of an array, given as each poison's run left it: whether it held the poison every time."""
    held = [run.reshape(-1).view(np.uint8) == poison_bytes(p, run.nbytes) for run, p in zip(runs, POISONS, strict=True)]
    return held[0] & held[1]
