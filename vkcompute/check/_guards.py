"""Poisoned memory between guard values, which shows up unwritten elements, stray reads and overruns.

Work is run once with each poison. An element that holds the poison both times was never written; one that changes
with the poison came from memory that nothing wrote.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vkcompute.runtime.array import Array, Store
from vkcompute.runtime.backend import Fill, Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.pool import Lease

POISONS = (0x7FFBFDF9, 0x4B5A4C3D)  # NaN in floats of any width, and a large number; no byte is in both
_BEFORE, _AFTER = 1 << 10, 64 << 10  # bytes of guard: enough for the spare invocations of a last group


class _Guarded(NamedTuple):
    lease: Lease
    store: Store
    nbytes: int
    guard: np.ndarray


def poison_bytes(poison: int, count: int) -> np.ndarray:
    return np.full(-(-count // 4), poison, np.uint32).view(np.uint8)[:count]


class Guards:
    """Within `with Guards(device, poison):`, each new array of the device is poisoned and has guards to both sides."""

    def __init__(self, device: Device, poison: int) -> None:
        self._device, self._poison = device, poison
        self._made: list[_Guarded] = []

    def __enter__(self) -> Guards:
        self._outer, self._device._reserve = self._device._reserve, self._reserve
        return self

    def __exit__(self, *exception: object) -> None:
        self._device._reserve = self._outer

    def _reserve(self, nbytes: int) -> tuple[Store, Region]:
        whole = nbytes + -nbytes % 4
        # Each array has guards of its own, or a copy that overran both its buffers would write guard upon guard.
        guard = poison_bytes(self._poison ^ 0x10101 * (1 + len(self._made) % 7), _AFTER + 4)
        with self._device._stream as backend:  # not through the stream's `submit`: this is no part of a recording
            lease = self._device._stream.allocate(_BEFORE + whole + _AFTER)
            memory, start, _ = lease.region
            if whole:
                backend.submit(Fill((memory, start + _BEFORE, whole), self._poison))
            for _, region in _sides(lease, nbytes):
                backend.write(region, guard[: region[2]])
        store = Store(lease, guarded=(memory, start + _BEFORE, whole + _AFTER))
        self._made.append(_Guarded(lease, store, nbytes, guard))
        return store, (memory, start + _BEFORE, nbytes)

    def overrun(self, named: dict[str, Array]) -> str | None:
        """What was written outside an array, if anything."""
        names = {id(array._store): (name, array.dtype.itemsize) for name, array in named.items()}
        for lease, store, nbytes, guard in self._made:
            for offset, region in _sides(lease, nbytes):
                found = np.empty(region[2], np.uint8)
                with self._device._stream as backend:
                    backend.read(region, found)
                changed = (np.flatnonzero(found != guard[: found.size]) + offset).tolist()
                if changed:
                    name, size = names.get(id(store), (f"an array of {nbytes:,} bytes", 1))
                    side = "before its start" if offset < 0 else "past its end"
                    first, last = changed[0] // size, changed[-1] // size
                    span = f"element {first}" if first == last else f"elements {first} to {last}"
                    return f"{name} was written {side}, at {span} of {nbytes // size}"
        return None


def _sides(lease: Lease, nbytes: int) -> list[tuple[int, Region]]:
    """The two guards of an array, each with its offset from the array's start."""
    memory, start, size = lease.region
    return [(-_BEFORE, (memory, start, _BEFORE)), (nbytes, (memory, start + _BEFORE + nbytes, size - _BEFORE - nbytes))]


def unwritten(runs: list[np.ndarray]) -> np.ndarray:
    """For each byte of an array, given as each poison's run left it: whether it held the poison every time."""
    held = [run.reshape(-1).view(np.uint8) == poison_bytes(p, run.nbytes) for run, p in zip(runs, POISONS, strict=True)]
    return held[0] & held[1]
