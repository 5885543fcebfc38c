"""Work from NumPy to NumPy in strips, so that the stages of a discrete card overlap.

Where the host can map the card's memory, threads write later strips straight into such a *window*, while the kernels
work on an earlier strip and the bus brings its results back. So the bus works both ways at once, with one queue.
Elsewhere the host stages one strip while the card uploads, works on and downloads the one before.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.base import hostcopy
from vkcompute.base.integers import round_up
from vkcompute.base.interrupts import holding
from vkcompute.runtime import host_pool
from vkcompute.runtime.array import Array, Store
from vkcompute.runtime.backend import Memory, Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.download import flat_bytes
from vkcompute.runtime.internals import lent
from vkcompute.runtime.pool import ALIGNMENT, Lease

# The bytes of a strip's inputs. Thinner strips lose more in Python's time for each than they gain.
_THROUGH_WINDOW, _THROUGH_STAGING = 8 << 20, 32 << 20
_FEWEST_BYTES = 512 << 10  # of all the inputs


class Strip(NamedTuple):
    inputs: Sequence[np.ndarray]
    work: Callable[..., Sequence[Array]]  # makes the outputs on the device from the inputs there, which it only reads
    outputs: Sequence[np.ndarray]  # to be filled; the card writes parts of a `result_array` itself


def strip_bytes(device: Device, inputs: Sequence[np.ndarray]) -> float:
    """The most of these that a strip should take. It is infinite where `run_strips` gains nothing."""
    if not device._stream.host_pool.is_possible or sum(each.nbytes for each in inputs) < _FEWEST_BYTES:
        return math.inf
    return _THROUGH_WINDOW if _window_for(device, inputs) else _THROUGH_STAGING


def run_strips(device: Device, strips: Iterable[Strip]) -> None:
    waiting: list[Strip] = []  # which fit the window together
    room = host_pool.WINDOW_BYTES
    for strip in strips:
        nbytes = sum(map(_room_for, strip.inputs))
        takes_window = nbytes <= host_pool.WINDOW_BYTES and _window_for(device, strip.inputs)
        if waiting and (nbytes > room or not takes_window):
            holding(device._lock, _run_through_window, device, waiting)
            waiting, room = [], host_pool.WINDOW_BYTES
        if takes_window:
            waiting.append(strip)
            room -= nbytes
        else:
            _start(strip, [lent(device, each) for each in strip.inputs])
    if waiting:
        holding(device._lock, _run_through_window, device, waiting)
    device.synchronize()


def _room_for(host: np.ndarray) -> int:
    return round_up(host.nbytes, ALIGNMENT)


def _window_for(device: Device, inputs: Sequence[np.ndarray]) -> Memory | None:
    """None for a `host_array` too, which the card fetches sooner than the host could write it."""
    stream = device._stream
    pool = stream.host_pool
    if not pool.is_possible or stream.checker or any(map(pool.holds, inputs)):
        return None
    return stream.use(lambda _: pool.window)


def _start(strip: Strip, inputs: Sequence[Array]) -> None:
    for result, output in zip(strip.work(*inputs), strip.outputs, strict=True):
        if not output.flags.c_contiguous:
            output[...] = result.numpy()
        elif not result.device._stream.start_direct_read(result._region, flat_bytes(output)):
            result.numpy(out=output)


def _run_through_window(device: Device, strips: list[Strip]) -> None:
    """The device's lock keeps other threads out of the window, and keeps them from closing the device under it."""
    window: Memory = device._stream.host_pool.window
    regions, end = [], 0
    for strip in strips:
        *starts, end = itertools.accumulate(map(_room_for, strip.inputs), initial=end)
        regions.append([Region(window, start, each.nbytes) for start, each in zip(starts, strip.inputs, strict=True)])

    def copies(strip: Strip, places: list[Region]) -> list[hostcopy.Copy]:
        pairs = zip(strip.inputs, places, strict=True)
        return [(np.ndarray(host.shape, host.dtype, window.host, place.offset), host) for host, place in pairs]

    def start(number: int) -> None:
        pairs = zip(strips[number].inputs, regions[number], strict=True)
        _start(strips[number], [Array(device, Store(Lease(at)), at, host.shape, host.dtype) for host, at in pairs])

    device.synchronize()  # since earlier strips may still be reading the window
    hostcopy.copy_ahead(list(map(copies, strips, regions)), start)
