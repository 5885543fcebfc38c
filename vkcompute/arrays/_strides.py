"""Walking through arrays by strides, and what a launch can hold of that."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from vkcompute.operations import largest_binding
from vkcompute.runtime import Device
from vkcompute.runtime.array import Selection, strides_of
from vkcompute.runtime.internals import memo_of
from vkcompute.runtime.prepared import Span, span_of

LARGE = 1 << 15  # elements, from which work gets a kernel of its own, compiled for its operation and dtypes
MOST_ELEMENTS = 1 << 30  # of a launch
_KEPT_RECIPES = 1024  # on each device
_MOST_SKEW = 256


class Walk(NamedTuple):
    """A way through one array, along the axes of a shape that several share. All count bytes."""

    strides: tuple[int, ...]
    start: int
    itemsize: int
    skew: int  # of the array

    def bounds(self, shape: Sequence[int]) -> tuple[int, int]:
        """The lowest byte that it reaches, and the one after the highest."""
        reaches = [(size - 1) * stride for size, stride in zip(shape, self.strides, strict=True)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return self.start + low, self.start + high + self.itemsize

    def span(self, device: Device, shape: Sequence[int]) -> Span:
        return span_of(device, self.skew, *self.bounds(shape))

    def fits(self, device: Device, shape: Sequence[int]) -> bool:
        """Whether one launch can take it."""
        low, high = self.bounds(shape)
        return high - low <= most_bytes(device) and math.prod(shape) <= MOST_ELEMENTS


def most_bytes(device: Device) -> int:
    """Of an array that one launch can bind, wherever it starts."""
    return largest_binding(device) - _MOST_SKEW


def straight(shape: tuple[int, ...], itemsize: int, skew: int = 0) -> Walk:
    """Through a whole array in order."""
    return Walk(strides_of(shape, itemsize), 0, itemsize, skew)


def broadcast(own: tuple[int, ...], shape: tuple[int, ...], itemsize: int) -> Selection:
    """An array of its own shape, seen in one that it broadcasts to."""
    strides = [stride * (size != 1) for size, stride in zip(own, strides_of(own, itemsize), strict=True)]
    return Selection(shape, (0,) * (len(shape) - len(own)) + tuple(strides))


def merged(shape: Sequence[int], walks: Sequence[Walk]) -> tuple[tuple[int, ...], list[Walk]]:
    """The same walks along as few axes as can be, and at least one."""
    axes: list[tuple[int, tuple[int, ...]]] = []  # the size of each, and the stride of each walk
    for axis, size in enumerate(shape):
        strides = tuple(walk.strides[axis] for walk in walks)
        if axes and axes[-1][1] == tuple(size * stride for stride in strides):
            axes[-1] = axes[-1][0] * size, strides
        elif size != 1:
            axes.append((size, strides))
    sizes, by_axis = zip(*axes or [(1, (0,) * len(walks))], strict=True)
    return sizes, [walk._replace(strides=own) for walk, own in zip(walks, zip(*by_axis, strict=True), strict=True)]


def inside_out(numbers: Sequence[int], count: int, spare: int) -> list[int]:
    """Sizes or strides as the shaders take them: the innermost first, as uints, and with spare ones up to a count."""
    return [number % 2**32 for number in reversed(numbers)] + [spare] * (count - len(numbers))


def cut_of(size: int) -> int:
    """Where to cut an axis in two. If it is long, the second part starts as well aligned as the first."""
    return size // 2 // _MOST_SKEW * _MOST_SKEW or size // 2


def recipes_of(device: Device) -> dict[object, Any]:
    """What was worked out for earlier calls, by all that it depends on. It is forgotten with the device's plans."""
    memo = memo_of(device)
    known = memo.get(recipes_of)
    if known is None or len(known) >= _KEPT_RECIPES:
        known = memo[recipes_of] = {}
    return known
