"""Launching any of the shaders of pixels.glsl on one piece of an image."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.operations.shipped import kernel
from vkcompute.runtime.array import Array

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")  # numbered as in shaders/common/border.glsl

Pair = tuple[int, int]  # down, across


class Border(NamedTuple):
    mode: str
    cval: float


class Method(NamedTuple):
    """`run(source, shape, corner, border)` makes `shape` pixels, the first with its first tap on source[corner]."""

    name: str
    run: Callable[[Array, tuple[int, ...], Pair, Border], Array]
    products: int  # for one element of the result
    through_floats: bool = False


def source_arguments(source: Array, corner: Pair, border: Border) -> dict[str, int]:
    """How a shader is to read `source`. The border is its mode's number, and the bits of its constant."""
    with np.errstate(over="ignore"):
        fill = np.array(border.cval, source.dtype).view(f"u{source.dtype.itemsize}")
    return {
        "source_width": source.shape[1],
        "source_height": source.shape[0],
        "origin_x": corner[1],
        "origin_y": corner[0],
        "mode": MODES.index(border.mode),
        "fill": int(fill),
    }


def size_arguments(target: tuple[int, ...], taps: tuple[int, ...]) -> dict[str, int]:
    return {"target_width": target[1], "target_height": target[0], "taps_width": taps[1], "taps_height": taps[0]}


def launch(
    shader: str,
    constants: dict[str, Any],
    tile: tuple[int, int, int],
    buffers: tuple[Array, ...],
    taps_shape: tuple[int, ...],
    source: Array,
    shape: tuple[int, ...],
    corner: Pair,
    border: Border,
    dtype: np.dtype | None = None,
) -> Array:
    """`tile` is the rows and elements that so many invocations make. `buffers` follow the source and the target."""
    device, channels = source.device, source.shape[2]
    target = device.empty((*shape, channels), dtype or source.dtype)
    formats = {"CHANNELS": channels, "SOURCE_BITS": 8 * source.dtype.itemsize, "TARGET_BITS": 8 * target.dtype.itemsize}
    rows, elements, invocations = tile
    kernel(device, shader, **formats, **constants)(
        (-(-shape[1] * channels // elements) * invocations, ceil_div(shape[0], rows)),
        source.words(),
        target.words(),
        *buffers,
        **source_arguments(source, corner, border),
        **size_arguments(shape, taps_shape),
    )
    return target
