"""From the shapes that users give to the layouts of textures, refusing what fits no texture or not the device."""

import math
from typing import Any

import numpy as np

from vkcompute.base import wording
from vkcompute.base.arguments import option, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from vkcompute.runtime.info import DeviceInfo
from vkcompute.toolchain.texels import FORMATS, KINDS, Format, size_limit
from vkcompute.toolchain.texture_layout import TextureLayout

_AXES = {"1d": "W", "2d": "H, W", "3d": "D, H, W", "cube": "6, H, W", "buffer": "N"}
_AXES |= {"1d_array": "layers, W", "2d_array": "layers, H, W", "cube_array": "cubes, 6, H, W"}
_PLAIN_KINDS = {1: "1d", 2: "2d", 3: "3d"}


def format_named(name: Any, what: str) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ArgumentError(f"{what}: format: got {name!r:.80}; {wording.choices(str(name), FORMATS)}")
    return FORMATS[name]


def size_of_pixels(
    shape: tuple[int, ...], dtype: np.dtype, format_: Format, kind: str | None, what: str
) -> tuple[int, ...]:
    """The shape of an array of pixels without its axis of channels, which one channel need not have."""
    if dtype != format_.dtype:
        packed = ", with each texel packed in one" * format_.is_packed
        raise ArgumentTypeError(f"{what}: {format_.name} takes dtype {format_.dtype}{packed}, got {dtype}")
    if format_.channels == 1:
        has_axis = len(shape) > (_axes_of(kind, what) if kind else 2) and shape[-1] == 1
        return shape[:-1] if has_axis else shape
    if len(shape) < 2 or shape[-1] != format_.channels:
        hint = "; no format has three, so add a fourth channel" if shape[-1:] == (3,) else ""
        raise ArgumentError(
            f"{what}: {format_.name} takes a last axis of {format_.channels} channels, got shape {shape}{hint}"
        )
    return shape[:-1]


def layout_of(size: tuple[int, ...], format_: Format, kind: str | None, levels: int | str, what: str) -> TextureLayout:
    """`size` is a shape without channels."""
    if kind is None and len(size) not in _PLAIN_KINDS:
        raise ArgumentError(f"{what}: expected one to three axes without the channels, got {size}")
    kind = _PLAIN_KINDS[len(size)] if kind is None else kind
    is_right = len(size) == _axes_of(kind, what) and min(size) > 0
    if not is_right or (KINDS[kind].is_cube and (size[-3] != 6 or size[-2] != size[-1])):
        square = ", and H equal to W" * KINDS[kind].is_cube
        raise ArgumentError(
            f"{what}: a {kind} texture has the size ({_AXES[kind]}), none of them 0{square}; got {size}"
        )
    if format_.is_depth and kind in ("3d", "buffer"):
        raise ArgumentError(f"{what}: a {kind} texture cannot have the format {format_.name}")
    axes = KINDS[kind].axes
    width, height, depth = (*size[::-1][:axes], 1, 1)[:3]
    layout = TextureLayout(format_.name, kind, width, height, depth * math.prod(size[:-axes]))
    if isinstance(levels, str):
        option(levels, ("all",), f"{what}: levels")
        return layout._replace(levels=layout.most_levels)
    return layout._replace(levels=whole_number(levels, 1, layout.most_levels, f"{what}: levels"))


def check_limits(layout: TextureLayout, info: DeviceInfo, what: str) -> None:
    limits, kind = info.limits, KINDS[layout.kind]
    most = getattr(limits, size_limit(layout.kind))
    if (longest := max(layout.shape[-kind.axes :])) > most:
        raise UnsupportedError(
            f"{what}: {info.id} allows a {layout.kind} texture {most:,} texels along an axis, got {longest:,}"
        )
    if layout.kind != "3d" and layout.depth > limits.texture_layers:
        raise UnsupportedError(
            f"{what}: {info.id} allows {limits.texture_layers:,} layers or faces, got {layout.depth:,}"
        )
    if layout.kind == "cube_array" and "texture_cube_array" not in info.features:
        raise UnsupportedError(f"{what}: needs texture_cube_array, which {info.id} ({info.name}) lacks")


def _axes_of(kind: str, what: str) -> int:
    option(kind, tuple(KINDS), f"{what}: kind")
    return KINDS[kind].numpy_axes
