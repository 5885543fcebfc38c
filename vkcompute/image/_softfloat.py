"""Float images whose sums float32 arithmetic would get wrong: the launches of softfloat.comp.

A float32 image is filtered by the quick shaders, which note any unusual value that they load. The launches that
follow end at once unless there was one. So the host never looks at the pixels, and a recording suits any data.
"""

import math

import numpy as np

from vkcompute.image._launch import MODES, Border, Method, Pair
from vkcompute.image._taps import Taps
from vkcompute.operations.shipped import kernel
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device

_EXTREME, _NOT_FINITE = 1, 2  # as in shaders/image/unusual.glsl
_ORDINARY_VALUES = (2.0**-64, 2.0**64)  # likewise
_LEAST_TAP, _MOST_GAIN = 2.0**-60, 2.0**30  # with ordinary values, no product or sum then leaves float32's range
_TRUSTED = 2.0**-80  # times the gain: a result so large has lost nothing to flushed denormals
_COST = 32  # of a product, in multiply-adds
_MOST_PRODUCTS = 1 << 31  # in a submission
_MOST_TURNS = 50_000  # of an invocation's loops, which lavapipe 22.3 ends after 65,535
_MOST_REVIEWED = 64  # elements by an invocation, so that a launch with nothing to do is small


def suit_float32(taps: Taps) -> bool:
    """Whether float32 sums are right for these taps on ordinary values."""
    magnitudes = np.abs(np.concatenate([each.ravel() for each in taps.passes]))
    counted = magnitudes[(magnitudes > 0) & (magnitudes >= taps.least_spreading)]
    return bool(taps.gain <= _MOST_GAIN and np.all(counted >= _LEAST_TAP))


def method(device: Device, taps: Taps, unusual: Array) -> Method:
    """Makes every result."""
    return Method("softfloat", _Sums(device, taps, unusual).run, _COST * sum(each.size for each in taps.passes))


def reviewed(quick: Method, device: Device, taps: Taps, unusual: Array) -> Method:
    """`quick`, whose shaders write `unusual`, with its doubtful results made again."""
    sums = _Sums(device, taps, unusual)
    has_gaps = any(np.abs(each).min() < taps.least_spreading for each in taps.passes)
    only_if = _EXTREME | _NOT_FINITE if has_gaps else _EXTREME

    def run(source: Array, shape: tuple[int, ...], corner: Pair, border: Border) -> Array:
        constant = abs(border.cval) if border.mode == "constant" and math.isfinite(border.cval) else 0
        if constant and not _ORDINARY_VALUES[0] <= constant <= _ORDINARY_VALUES[1]:
            return sums.run(source, shape, corner, border)
        unusual.fill(0)
        return sums.run(source, shape, corner, border, quick.run(source, shape, corner, border), only_if)

    return quick._replace(run=run)


def _words(value: float) -> np.ndarray:
    return np.array([value], "<f8").view("<u4")


class _Sums:
    def __init__(self, device: Device, taps: Taps, unusual: Array) -> None:
        self._device, self._unusual = device, unusual
        self._passes = [device.array(np.ascontiguousarray(each, "<f8")[..., None].view("<u4")) for each in taps.passes]
        self._least_spreading = _words(taps.least_spreading)
        self._trusted = int(np.float32(_TRUSTED * min(max(taps.gain, 1), _MOST_GAIN)).view(np.uint32))

    def run(
        self,
        source: Array,
        shape: tuple[int, ...],
        corner: Pair,
        border: Border,
        draft: Array | None = None,
        only_if: int = 0,
    ) -> Array:
        """With a `draft`, only its doubtful elements are made, and only if one of the bits `only_if` was noted."""
        channels = source.shape[2]
        if len(self._passes) == 2:
            between = self._device.empty((shape[0], source.shape[1], channels), source.dtype)
            self._launch(self._passes[0], source, between, (corner[0], 0), border, only_if, 0)
            source, corner = between, (0, corner[1])
        target = self._device.empty((*shape, channels), source.dtype) if draft is None else draft
        self._launch(self._passes[-1], source, target, corner, border, only_if, 0 if draft is None else self._trusted)
        return target

    def _launch(
        self, taps: Array, source: Array, target: Array, corner: Pair, border: Border, only_if: int, trusted: int
    ) -> None:
        height, width, _ = taps.shape
        each = min(_MOST_TURNS // (height * width + 2), _MOST_REVIEWED) if only_if else 1
        step = _MOST_PRODUCTS // (height * width)
        for first in range(0, target.size, step):
            if first:
                self._device.flush()
            end = min(first + step, target.size)
            stride = math.ceil((end - first) / each)
            kernel(self._device, "image/softfloat", BITS=8 * source.dtype.itemsize)(
                stride,
                source.words(),
                target.words(),
                taps,
                self._unusual,
                fill=_words(border.cval),
                least_spreading=self._least_spreading,
                source_width=source.shape[1],
                source_height=source.shape[0],
                target_width=target.shape[1],
                channels=source.shape[2],
                origin_x=corner[1],
                origin_y=corner[0],
                taps_width=width,
                taps_height=height,
                mode=MODES.index(border.mode),
                first=first,
                end=end,
                stride=stride,
                only_if=only_if,
                trusted=trusted,
            )
