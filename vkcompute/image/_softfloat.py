"""Float images whose sums float32 arithmetic would get wrong: the launches of softfloat.comp.

A float32 image is filtered by the quick shaders, which note any unusual value that they load. The launches that
follow end at once unless there was one. So the host never looks at the pixels, and a recording suits any data.
"""

import functools
import math

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.image.launch import FLOAT, Method, Patch
from vkcompute.image.taps import Taps
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

_UNUSUAL = glsl_numbers("image/unusual.glsl")
_LARGEST_ORDINARY = 2.0**_UNUSUAL.ORDINARY_EXPONENT
_LEAST_TAP, _MOST_GAIN = 2.0**-60, 2.0**30  # with ordinary values, no product or sum then leaves float32's range
_TRUSTED = 2.0**-80  # times the gain: a result so large has lost nothing to flushed denormals
_COST = 32  # of a product, in multiply-adds
_MOST_TURNS = 50_000  # of an invocation's loops, which lavapipe 22.3 ends after 65,535
_MOST_REVIEWED = 64  # elements by an invocation, so that a launch with nothing to do is small


def is_needed(taps: Taps, dtype: np.dtype) -> bool:
    """Whether an image is of floats, and float32 sums would be wrong even for ordinary values."""
    if dtype != FLOAT:
        return dtype.kind == "f"
    magnitudes = np.abs(np.concatenate([each.ravel() for each in taps.passes]))
    counted = magnitudes[(magnitudes > 0) & (magnitudes >= taps.least_spreading)]
    return bool(taps.gain > _MOST_GAIN or np.any(counted < _LEAST_TAP))


def method(taps: Taps) -> Method:
    """Makes every result."""
    return Method("softfloat", functools.partial(_run, taps), _COST * sum(each.size for each in taps.passes))


def reviewed(quick: Method, taps: Taps) -> Method:
    """`quick`, whose shaders note unusual values, with its doubtful results made again."""

    def run(patch: Patch) -> Array:
        mode, cval = patch.border
        constant = abs(cval) if mode == "constant" and math.isfinite(cval) else 0
        if constant and not 1 / _LARGEST_ORDINARY <= constant <= _LARGEST_ORDINARY:
            return _run(taps, patch)
        has_gaps = any(np.abs(each).min() < taps.least_spreading for each in taps.passes)
        patch.unusual.fill(0)
        return _run(taps, patch, quick.run(patch), _UNUSUAL.EXTREME | (_UNUSUAL.NOT_FINITE if has_gaps else 0))

    return quick._replace(run=run)


def _words(values: float | np.ndarray) -> np.ndarray:
    """The two words of each, as float64."""
    return np.array(values, "<f8", order="C")[..., None].view("<u4")


def _run(taps: Taps, patch: Patch, draft: Array | None = None, only_if: int = 0) -> Array:
    """With a `draft`, only its doubtful elements are made, and only if one of the bits `only_if` was noted."""
    if len(taps.passes) == 2:
        between = _pass(taps, taps.passes[0], patch.down_columns(patch.dtype), None, only_if)
        patch = patch._replace(source=between, corner=(0, patch.corner[1]))
    return _pass(taps, taps.passes[-1], patch, draft, only_if)


def _pass(taps: Taps, weights: np.ndarray, patch: Patch, draft: Array | None, only_if: int) -> Array:
    form, target = patch.form, patch.empty_target() if draft is None else draft
    kernel = form.kernel("image/softfloat", BITS=8 * patch.dtype.itemsize)
    buffers = patch.source.words(), target.words(), form.device.array(_words(weights)), patch.unusual
    trusted = 0 if draft is None else _TRUSTED * min(max(taps.gain, 1), _MOST_GAIN)
    arguments = patch.arguments(weights.shape) | {
        "channels": patch.channels,
        "fill": _words(patch.border.cval),
        "least_spreading": _words(taps.least_spreading),
        "trusted": int(np.float32(trusted).view(np.uint32)),
    }
    del arguments["target_height"]  # `end` stands for it
    by_an_invocation = min(_MOST_TURNS // (weights.size + 2), _MOST_REVIEWED) if only_if else 1
    step = form["SOFTFLOAT_PRODUCTS"] // weights.size
    for first in range(0, target.size, step):
        if first:
            form.device.flush()
        end = min(first + step, target.size)
        stride = ceil_div(end - first, by_an_invocation)
        kernel(stride, *buffers, first=first, end=end, stride=stride, only_if=only_if, **arguments)
    return target
