"""Work from NumPy to NumPy in strips, so that a discrete card's four stages overlap.

While threads copy later strips into memory that the card reaches, the bus uploads one strip, the kernels work on the
one before, and the bus downloads the one before that.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.base import hostcopy
from vkcompute.base.integers import round_up
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.download import flat_bytes
from vkcompute.runtime.internals import lent, result_array

_MOST_BYTES, _MEMORY_SHARE = 128 << 20, 8  # of the inputs and outputs of the strips that are under way together
_PAGE = 4096


class Strip(NamedTuple):
    inputs: Sequence[np.ndarray]
    work: Callable[..., Sequence[Array]]  # makes the outputs from the inputs, on the device
    outputs: Sequence[np.ndarray]  # to be filled; the card writes parts of a `result_array` itself


def can_overlap(device: Device) -> bool:
    """Whether strips gain anything on this device."""
    return device._stream.host_pool.is_possible


def run_strips(device: Device, strips: Iterable[Strip]) -> None:
    room = min(_MOST_BYTES, device.limits.memory_bytes // _MEMORY_SHARE) if can_overlap(device) else 0
    waiting: list[Strip] = []
    held = 0
    for strip in strips:
        nbytes = sum(each.nbytes for each in (*strip.inputs, *strip.outputs))
        if held + nbytes > room:
            _run_together(device, waiting)
            waiting, held = [], 0
        if nbytes > room:
            _run_alone(device, strip)
        else:
            waiting.append(strip)
            held += nbytes
    _run_together(device, waiting)


def _run_alone(device: Device, strip: Strip) -> None:
    for result, output in zip(strip.work(*(lent(device, each) for each in strip.inputs)), strip.outputs, strict=True):
        _read(result, output)


def _read(result: Array, output: np.ndarray) -> None:
    if output.flags.c_contiguous:
        result.numpy(out=output)
    else:
        output[...] = result.numpy()


def _run_together(device: Device, strips: list[Strip]) -> None:
    if len(strips) < 2:
        for strip in strips:
            _run_alone(device, strip)
        return
    stream, inputs = device._stream, [each for strip in strips for each in strip.inputs]
    staged = _staging_for(device, inputs)
    copies = hostcopy.start([(target, source) for target, source in zip(staged, inputs, strict=True)])
    arrays = [device._empty(each.shape, each.dtype) for each in inputs]
    stream.synchronize()  # since earlier commands may still use the memory that the uploads go to
    uploads, left_over = zip(copies, staged, arrays, strict=True), []
    for strip in strips:
        given = []
        for copy, host, array in itertools.islice(uploads, len(strip.inputs)):
            copy.finish()
            array._touch()
            if not stream.start_aside(array._owner(), array._region, flat_bytes(host), True):
                array._upload(host)
            given.append(array)
        for result, output in zip(strip.work(*given), strip.outputs, strict=True):
            is_direct = output.flags.c_contiguous and result.nbytes == output.nbytes
            if not (is_direct and stream.start_aside(result._owner(), result._region, flat_bytes(output), False)):
                left_over.append((result, output))
    for result, output in left_over:
        _read(result, output)
    stream.synchronize()


def _staging_for(device: Device, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """For each, an array like it in memory that the card reaches, or else itself."""
    pool = device._stream.host_pool
    sizes = [0 if pool.holds(each) else round_up(each.nbytes, _PAGE) for each in inputs]
    staging = result_array(device, (sum(sizes),), np.uint8)
    if staging.flags.owndata:  # the pool is full, or there is next to nothing to stage
        return inputs
    return [
        np.ndarray(each.shape, each.dtype, staging, start) if size else each
        for each, size, start in zip(inputs, sizes, itertools.accumulate(sizes, initial=0), strict=False)
    ]
