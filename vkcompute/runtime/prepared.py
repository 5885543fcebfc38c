"""Launches that are worked out once for arrays of some layout, and then cost less than a kernel's call.

For work of one or two launches, on which running a plan would take longer than the launches do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.runtime.array import Array
from vkcompute.runtime.backend import Bindings, Region
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel
from vkcompute.runtime.varying import Varying, current
from vkcompute.toolchain.packing import Packer

_new_tuple = tuple.__new__  # makes a NamedTuple in half the time that its constructor takes


class Layout(NamedTuple):
    """All that a launch needs to know of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype
    skew: int = 0  # the bytes by which it starts past an address that can be bound


class Span(NamedTuple):
    """The whole words of an array that are bound. They may start before it, and end just after it."""

    first: int  # in bytes from the array's start
    nbytes: int


def layout_of(array: Array) -> Layout:
    return _new_tuple(Layout, (array._shape, array._dtype, array._region.offset % array._device._stream.alignment))


def span_of(device: Device, skew: int, low: int, high: int) -> Span:
    """The least that holds the bytes from `low` to just before `high` of an array with this skew."""
    first = low - (skew + low) % device._stream.alignment
    return Span(first, round_up(high - first, 4))


def new_array(device: Device, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """As `Device.empty`, with no checks."""
    return device._empty(shape, dtype)


def overlap(first: Array, second: Array) -> bool:
    return first._region.overlaps(second._region)


def coincide(first: Array, second: Array) -> bool:
    """Whether each element of one lies just where that of the other does."""
    return first._region == second._region and first._shape == second._shape


class PreparedLaunch:
    """For a kernel that takes nothing but buffers and push constants. There is a span for each buffer."""

    def __init__(self, kernel: Kernel, groups: int, spans: Sequence[Span], **constants: object) -> None:
        block = kernel.shader.push_constants
        assert block is not None
        self._kernel, self._groups, self._spans = kernel, (groups, 1, 1), spans
        self._push = Packer(block, kernel.shader.name)([constants[field.name] for field in block.fields])

    def __call__(self, arrays: Sequence[Array], leading: bytes | Varying = b"") -> None:
        """The arrays must be on the kernel's device. `leading` takes the place of the first push constants."""
        regions, owners = [], []
        for array, (first, nbytes) in zip(arrays, self._spans, strict=True):
            memory, offset, _ = array._region
            regions.append(_new_tuple(Region, (memory, offset + first, nbytes)))
            owners.append(array._owner())
        if type(leading) is Varying and self._kernel._stream.planner():
            push: bytes | Varying = leading.then(self._push_with)
        else:
            push = self._push_with(current(leading))
        bindings = _new_tuple(Bindings, (tuple(regions), (), (), (), (), (), ()))
        self._kernel._launch(self._groups, push, [], bindings, owners)

    def _push_with(self, leading: bytes) -> bytes:
        return leading + self._push[len(leading) :]
