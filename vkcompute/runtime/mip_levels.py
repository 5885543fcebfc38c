"""Making a texture's mip levels on the host. Each texel is the mean of the area that it covers in the level before."""

from collections.abc import Iterator

import numpy as np

from vkcompute.base import srgb
from vkcompute.toolchain.texels import FORMATS, KINDS, Format
from vkcompute.toolchain.texture_layout import TextureLayout

_SMALL_FLOATS = np.array([4, 4, 5], np.uint32)  # the bits of a half that each channel of r11f_g11f_b10f leaves out


def smaller_levels(pixels: np.ndarray, layout: TextureLayout) -> Iterator[np.ndarray]:
    """Each level after the first, with an axis of channels. sRGB is averaged as light."""
    format_, axes = FORMATS[layout.format], KINDS[layout.kind].axes
    values = _decoded(pixels.reshape(*layout.shape, format_.channels), format_)
    for level in range(1, layout.levels):
        for axis in range(-axes - 1, -1):
            values = _halved(values, axis)
        assert values.shape[:-1] == layout.level(level).shape
        yield _encoded(values, format_)


def _halved(values: np.ndarray, axis: int) -> np.ndarray:
    rows = np.moveaxis(values, axis, 0)
    count, half = len(rows), len(rows) // 2
    if count == 1:
        return values
    if count % 2 == 0:
        return np.moveaxis(rows[::2] * 0.5 + rows[1::2] * 0.5, 0, axis)
    # Each new texel covers one old one whole, and parts of its two neighbours.
    steps = np.arange(half, dtype=values.dtype).reshape(-1, *[1] * (rows.ndim - 1))
    mean = rows[:-1:2] * ((half - steps) / count) + rows[1::2] * (half / count) + rows[2::2] * ((steps + 1) / count)
    return np.moveaxis(mean, 0, axis)


def _decoded(pixels: np.ndarray, format_: Format) -> np.ndarray:
    """Floats that may be averaged."""
    if format_.is_packed:
        pixels = pixels >> format_.shifts & (1 << np.array(format_.bits, np.uint32)) - 1
        if format_.encoding == "float":
            pixels = (pixels << _SMALL_FLOATS).astype(np.uint16).view(np.float16)
    if format_.encoding == "snorm":
        pixels = np.maximum(pixels, -np.iinfo(pixels.dtype).max)
    values = pixels.astype(np.promote_types(pixels.dtype, np.float32))
    if format_.encoding == "srgb":
        values[..., :3] = srgb.to_light(values[..., :3] / 255)
    return values


def _encoded(values: np.ndarray, format_: Format) -> np.ndarray:
    if format_.encoding == "srgb":
        light, values = values[..., :3], values.copy()
        values[..., :3] = 255 * srgb.from_light(light)
    if not format_.is_packed:
        return (values if format_.encoding == "float" else np.rint(values)).astype(format_.dtype)
    if format_.encoding == "float":
        fields = values.astype(np.float16).view(np.uint16) >> _SMALL_FLOATS
    else:
        fields = np.rint(values).astype(np.uint32)
    return np.bitwise_or.reduce(fields << format_.shifts, axis=-1, keepdims=True)
