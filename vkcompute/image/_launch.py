"""Launching any of the shaders of pixels.glsl on one piece of an image."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.runtime.array import Array
from vkcompute.toolchain.shader import shipped

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")  # numbered as in shaders/common/border.glsl

Pair = tuple[int, int]  # down, across


class Border(NamedTuple):
    mode: str
    cval: float

    def arguments(self, dtype: np.dtype) -> dict[str, int]:
        """As the shaders take it: the mode's number, and the bits of the constant."""
        with np.errstate(over="ignore"):
            fill = np.array(self.cval, dtype).view(f"u{dtype.itemsize}")
        return {"mode": MODES.index(self.mode), "fill": int(fill)}


class Method(NamedTuple):
    """`run(source, shape, corner, border)` makes `shape` pixels, the first with its first tap on source[corner]."""

    name: str
    run: Callable[[Array, tuple[int, ...], Pair, Border], Array]
    products: int  # for one element of the result
    through_floats: bool = False


def launch(
    shader: str,
    constants: dict[str, Any],
    tile: tuple[int, int, int],
    taps: tuple[Array, ...],
    taps_shape: tuple[int, ...],
    source: Array,
    shape: tuple[int, ...],
    corner: Pair,
    border: Border,
    dtype: np.dtype | None = None,
) -> Array:
    """`tile` is the rows and elements that so many invocations make."""
    device, channels = source.device, source.shape[2]
    target = device.empty((*shape, channels), dtype or source.dtype)
    formats = {"CHANNELS": channels, "SOURCE_BITS": 8 * source.dtype.itemsize, "TARGET_BITS": 8 * target.dtype.itemsize}
    rows, elements, invocations = tile
    device.kernel(shipped(shader), **formats, **constants)(
        (-(-shape[1] * channels // elements) * invocations, -(-shape[0] // rows)),
        source._words(),
        target._words(),
        *taps,
        source_width=source.shape[1],
        source_height=source.shape[0],
        target_width=shape[1],
        target_height=shape[0],
        origin_x=corner[1],
        origin_y=corner[0],
        taps_width=taps_shape[1],
        taps_height=taps_shape[0],
        **border.arguments(source.dtype),
    )
    return target
