"""Making the texture that a shader wants out of an array or an image file, on the host."""

import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files, wording
from vkcompute.base.libraries import decoding
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime import as_numpy, mip_levels, texture_fit, texture_shapes
from vkcompute.runtime.texture import SampledTexture, Texture
from vkcompute.toolchain import texel_values
from vkcompute.toolchain.interface import TextureBinding
from vkcompute.toolchain.sampler import Sampler
from vkcompute.toolchain.texels import FORMATS, KINDS, Format
from vkcompute.toolchain.texture_layout import TextureLayout

_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True, eq=False)
class Pixels:
    """A texture for `cross_check` or `check_portability`, where the defaults do not do. It belongs to no device.

    source: an array, or the path of an image file.
    format: GLSL's name, such as "rgba16f". By default it is the shader's, or else that of the dtype and the channels.
    levels: the number of mip levels, or "all".
    sampler: for a `sampler2D` and its like. By default it is linear, or nearest for integers, and clamps.

        Pixels("photo.png", format="srgb8_alpha8", levels="all", sampler=vkc.Sampler(address="repeat"))
    """

    source: Any
    _: KW_ONLY
    format: str | None = None
    levels: int | str = 1
    sampler: Sampler | None = None


@dataclass(frozen=True, eq=False)
class Fitted:
    layout: TextureLayout
    levels: list[np.ndarray]  # each with an axis of channels
    sampler: Sampler | None  # if one was given


def fitted(binding: TextureBinding, given: Any, is_compared: bool, what: str) -> Fitted:
    """`is_compared` says that the shader takes it for a shadow map."""
    if isinstance(given, Texture | SampledTexture):
        found = downloaded(given)
    elif isinstance(given, Fitted):
        found = given
    else:
        found = _made(binding, given if isinstance(given, Pixels) else Pixels(given), is_compared, what)
    texture_fit.check_texture(binding, found.layout, what)
    declared = texture_fit.glsl_type(binding)
    if not isinstance(found.sampler, Sampler | None):
        raise ArgumentTypeError(f"{what}: sampler: expected a vkc.Sampler, got {type(found.sampler).__name__}")
    if found.sampler and binding.usage != "sampled":
        raise ArgumentTypeError(f"{what}: is declared as {declared}, which takes no sampler")
    if found.layout.levels > 1 and binding.usage == "storage":
        raise ArgumentError(f"{what}: is declared as {declared}, which has one level; got {found.layout.levels}")
    return found


def answer_for(layout: TextureLayout, given: Any, what: str) -> tuple[np.ndarray, float]:
    """The texels that an image should hold, and how far the answer's own rounding may have moved them."""
    format_ = FORMATS[layout.format]
    pixels = _with_channels(given, layout.kind, format_, what)
    if pixels.shape[:-1] != layout.shape:
        raise ArgumentError(f"{what}: expected pixels of the size {layout.shape}, got {pixels.shape[:-1]}")
    is_coarser = _is_normalized(pixels.dtype) and format_.reads_as == "float" and pixels.dtype != format_.dtype
    rounding = 1 / np.iinfo(pixels.dtype).max if is_coarser else 0.0
    return _converted(pixels, format_, what), rounding


def downloaded(given: Texture | SampledTexture) -> Fitted:
    """With its format, its levels and its sampler. It stands for the texture as an argument, and can be pickled."""
    texture, sampler = (given, None) if isinstance(given, Texture) else (given.texture, given.sampler)
    format_ = FORMATS[texture.format]
    size = texture_shapes.size_of_pixels(texture.shape, texture.dtype, format_, texture.kind, "texture")
    layout = texture_shapes.layout_of(size, format_, texture.kind, texture.levels, "texture")
    levels = [texture.level(n).numpy().reshape(*layout.level(n).shape, -1) for n in range(layout.levels)]
    return Fitted(layout, levels, sampler)


def _made(binding: TextureBinding, given: Pixels, is_compared: bool, what: str) -> Fitted:
    name = binding.format if given.format is None else given.format
    stated = None if name is None else texture_shapes.format_named(name, what)
    pixels = _with_channels(given.source, binding.kind, stated, what)
    format_ = stated or _format_of(pixels, binding, is_compared)
    layout = texture_shapes.layout_of(pixels.shape[:-1], format_, binding.kind, given.levels, what)
    texture_fit.check_texture(binding, layout, what)
    if isinstance(given.source, np.ndarray) and pixels.shape[-1] != 3 and not pixels.any():  # zeros fit any format
        texels = np.zeros((*layout.shape, format_.channels), format_.dtype)
    else:
        texels = _converted(pixels, format_, what)
    smaller = mip_levels.smaller_levels(texels, layout) if layout.levels > 1 else ()
    return Fitted(layout, [texels, *map(np.ascontiguousarray, smaller)], given.sampler)


def _with_channels(source: Any, kind: str, format_: Format | None, what: str) -> np.ndarray:
    """The pixels with the axes of this kind of texture, and a last one of channels."""
    axes = KINDS[kind].numpy_axes
    if isinstance(source, str | os.PathLike):
        path = files.path_of(source, what)
        if path.suffix.lower() != ".npy":
            return _from_file(path, kind, axes, what)
        source = files.read_array(path)
    if np.isscalar(source) or source is None:
        raise ArgumentTypeError(f"{what}: is a texture; expected an array or an image file, got {source!r:.80}")
    pixels = as_numpy(source, what)
    if pixels.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{what}: expected pixels of integers or floats, got {pixels.dtype}")
    if kind == "buffer" and format_ and pixels.ndim == 1 and pixels.size % format_.channels == 0:
        return pixels.reshape(-1, format_.channels)
    if pixels.ndim == axes:
        return pixels[..., None]
    if pixels.ndim != axes + 1 or not 1 <= pixels.shape[-1] <= 4:
        raise ArgumentError(
            f"{what}: a {kind} texture takes an array of {axes} axes, or with a last one of 1 to 4 channels too; "
            f"got shape {pixels.shape}"
        )
    return pixels


def _from_file(path: Path, kind: str, axes: int, what: str) -> np.ndarray:
    """Its levels as they are stored. It is the only layer or slice of a texture that has those."""
    from vkcompute.formats.images import io, pillow  # Pillow is slow to import, and most checks do without it

    picture = io.read(path)
    if picture.colours == "cmyk":
        if picture.pixels.dtype != np.uint8:
            raise ArgumentError(f"{what}: {path} holds {picture.pixels.dtype} CMYK; convert it to RGB")
        with decoding(f"the colour profile of {path}", "an ICC profile"):
            picture = pillow.cmyk_to_rgb(picture)
    pixels = np.asarray(picture.pixels, picture.pixels.dtype.newbyteorder("="))
    if picture.colours == "grey" and picture.has_alpha:
        pixels = pixels[..., [0, 0, 0, 1]]
    height, width, channels = pixels.shape
    if KINDS[kind].is_cube or (axes == 1 and height > 1) or channels > 4:
        raise ArgumentError(
            f"{what}: {path} has {width}×{height} pixels of {channels} channels, which make no {kind} texture; "
            "give an array, as .npy"
        )
    return pixels.reshape(*(1, height, width)[-axes:], channels)


def _format_of(pixels: np.ndarray, binding: TextureBinding, is_compared: bool) -> Format:
    """That of their dtype and channels or, if the shader could not read that, the one of 32 bits that it could."""
    if is_compared:
        return FORMATS["depth16" if pixels.dtype == np.uint16 else "depth32f"]
    if binding.dtype.itemsize == 8 or binding.has_atomics:
        return FORMATS[texture_fit.usual_format(binding)]
    channels, number = (
        4 if pixels.shape[-1] == 3 else pixels.shape[-1],
        FORMATS[texture_fit.usual_format(binding)].reads_as,
    )
    plain = [each for each in FORMATS.values() if each.spirv and not each.is_packed and each.bits[0] <= 32]
    fitting = [each for each in plain if (each.channels, each.reads_as) == (channels, number)]
    return max(fitting, key=lambda each: (each.dtype == pixels.dtype, each.nbytes))


def _is_normalized(dtype: np.dtype) -> bool:
    """Whether such pixels run from black to white over the range of their type, as an image file's do."""
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _converted(pixels: np.ndarray, format_: Format, what: str) -> np.ndarray:
    """Texels with the same meaning. Floats may round, and nothing else may change."""
    if format_.is_packed and (pixels.dtype, pixels.shape[-1]) == (format_.dtype, 1):
        return np.ascontiguousarray(pixels)
    pixels = _with_channels_of(format_, pixels, what)
    if pixels.dtype == format_.dtype and not format_.is_packed and not format_.is_depth:
        return np.ascontiguousarray(pixels)
    if format_.reads_as != "float":
        _check_integers(pixels, format_, what)
        return texel_values.encoded(pixels, format_)
    is_ambiguous = format_.encoding != "float" and pixels.dtype.kind != "f" and not _is_normalized(pixels.dtype)
    if is_ambiguous or format_.encoding == "srgb":
        others = "" if format_.encoding == "srgb" else ", or floats as the shader sees them"
        raise ArgumentTypeError(f"{what}: {format_.name} takes dtype {format_.dtype}{others}; got {pixels.dtype}")
    values = np.maximum(pixels / np.iinfo(pixels.dtype).max, -1) if _is_normalized(pixels.dtype) else pixels
    _check_floats(values, format_, what)
    return texel_values.encoded(values.astype(np.float32), format_)


def _with_channels_of(format_: Format, pixels: np.ndarray, what: str) -> np.ndarray:
    """Grey becomes RGB, and RGB becomes opaque RGBA. That is undone only where it loses nothing."""
    wanted, given = len(format_.bits), pixels.shape[-1]
    opaque = np.iinfo(pixels.dtype).max if _is_normalized(pixels.dtype) else 1
    if given == 1 and wanted >= 3:
        pixels = pixels[..., [0, 0, 0]]
    if pixels.shape[-1] == 3 and wanted == 4:
        pixels = np.concatenate([pixels, np.full_like(pixels[..., :1], opaque)], axis=-1)
    if pixels.shape[-1] == 4 and wanted in (1, 3) and np.all(pixels[..., 3] == opaque):
        pixels = pixels[..., :3]
    if pixels.shape[-1] == 3 and wanted == 1 and np.all(pixels == pixels[..., :1]):
        pixels = pixels[..., :1]
    if pixels.shape[-1] != wanted:
        raise ArgumentError(
            f"{what}: {format_.name} has {wording.counted(wanted, 'channel')}, and these pixels have {given}"
        )
    return pixels


def _check_integers(pixels: np.ndarray, format_: Format, what: str) -> None:
    if pixels.dtype.kind == "f" and not np.all(np.isfinite(pixels) & (pixels == np.rint(pixels))):
        raise ArgumentTypeError(f"{what}: {format_.name} holds integers, got {pixels.dtype} that are not whole")
    for channel, most in enumerate(texel_values.largest_codes(format_).tolist()):
        least = -most - 1 if format_.encoding == "int" else 0
        low, high = int(pixels[..., channel].min()), int(pixels[..., channel].max())
        if low < least or high > most:
            raise ArgumentError(f"{what}: {format_.name} holds {least} to {most}, got {low} to {high}")


def _check_floats(values: np.ndarray, format_: Format, what: str) -> None:
    """A value may lie outside a normalized format's range by what rounding takes away."""
    is_plain_float = format_.encoding == "float" and not format_.is_depth
    if is_plain_float:
        most, spare = float(np.finfo(np.float32).max) if format_.bits[0] == 32 else _LARGEST_HALF, 0.0
        least, values = 0 if format_.is_packed else -most, values[np.isfinite(values)]
    else:
        least, most = -1 if format_.encoding == "snorm" else 0, 1
        spare = 0.0 if format_.encoding == "float" else 0.5 / int(texel_values.largest_codes(format_)[0])
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    if not least - spare <= low <= high <= most + spare:
        raise ArgumentError(f"{what}: {format_.name} holds {least:g} to {most:g}, got {low:g} to {high:g}")
