"""Converting pixels through their ICC profile to sRGB, for a file that cannot hold the profile.

Pillow's LittleCMS takes only 8-bit colour. So deeper pixels go through the profile's curves and matrix here.
"""

import functools
import io
import struct
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from vkcompute.base.srgb import from_light
from vkcompute.formats.images.picture import opaque, stored

Conversion = Callable[[np.ndarray], np.ndarray]  # of (H, W, C), without alpha

_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}
_PARAMETERS = (1, 3, 4, 5, 7)  # of each kind of parametric curve
_BLOCK = 1 << 18  # pixels that are converted at once, as float64


def space(profile: bytes) -> str | None:
    """The Pillow mode of the colours that it describes."""
    return _MODES.get(profile[16:20])


def keeps_depth(profile: bytes) -> bool:
    """Whether it is made of curves and a matrix, and not of tables."""
    return space(profile) != "CMYK" and profile[20:24] == b"XYZ " and b"A2B0" not in _tags(profile)


def conversion(profile: bytes, channels: int, dtype: np.dtype) -> Conversion | None:
    """None if the profile is sRGB's already. Grey stays grey, and CMYK becomes RGB."""
    mode = space(profile)
    if mode is None or mode not in {1: ("L", "RGB"), 3: ("RGB",), 4: ("CMYK",)}.get(channels, ()):
        raise ValueError(f"it is for {profile[16:20].decode('latin-1').strip()!r} colours, unlike the pixels")
    source, srgb = ImageCms.getOpenProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    # Its optimized tables are several levels off in dark greys.
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
    convert: Conversion = functools.partial(_by_lcms, ImageCms.buildTransform(source, srgb, mode, "RGB", flags=flags))
    if mode != "CMYK":
        bands = Image.getmodebands(mode)
        probe = (np.indices((18,) * bands).reshape(bands, 1, -1).T * 15).astype(np.uint8)
        if np.abs(convert(probe).astype(int) - probe).max() <= 1:
            return None
        if dtype != np.uint8 and keeps_depth(profile):
            convert = _by_curves(profile, ImageCms.ImageCmsProfile(srgb).tobytes())
    if channels > 1:
        return convert
    return lambda grey: convert(grey.repeat(Image.getmodebands(mode), axis=2))[..., :1]


def _by_lcms(transform: ImageCms.ImageCmsTransform, pixels: np.ndarray) -> np.ndarray:
    step = opaque(pixels.dtype) / 255
    levels = pixels if step == 1 else stored(np.nan_to_num(pixels / step), np.dtype(np.uint8))
    image = Image.frombytes(transform.input_mode, levels.shape[1::-1], levels.tobytes())
    converted = np.asarray(transform.apply(image))
    return converted if step == 1 else stored(converted * step, pixels.dtype)


def _by_curves(profile: bytes, srgb: bytes) -> Conversion:
    tags, is_grey = _tags(profile), space(profile) == "L"
    curves = [_curve(tags[name]) for name in ([b"kTRC"] if is_grey else [b"rTRC", b"gTRC", b"bTRC"])]
    matrix = np.eye(1) if is_grey else _primaries(tags) @ np.linalg.inv(_primaries(_tags(srgb)))

    def convert(pixels: np.ndarray) -> np.ndarray:
        top, listed = opaque(pixels.dtype), pixels.reshape(-1, len(curves))
        converted = np.empty_like(listed)
        for first in range(0, len(listed), _BLOCK):
            levels = listed[first : first + _BLOCK].astype(np.float64) / top
            with np.errstate(invalid="ignore", over="ignore"):  # floats may be negative, over 1, or not finite
                light = np.column_stack([curve(np.abs(band)) for curve, band in zip(curves, levels.T, strict=True)])
                light = np.copysign(light, levels) @ matrix
                encoded = from_light(np.abs(light))
            converted[first : first + _BLOCK] = stored(np.copysign(encoded, light) * top, pixels.dtype)
        return converted.reshape(pixels.shape)

    return convert


def _tags(profile: bytes) -> dict[bytes, bytes]:
    (count,) = struct.unpack_from(">I", profile, 128)
    table = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
    return {name: profile[offset : offset + size] for name, offset, size in table}


def _fixed_point(data: bytes, count: int, offset: int) -> np.ndarray:
    return np.frombuffer(data, ">i4", count, offset) / 65536


def _primaries(tags: dict[bytes, bytes]) -> np.ndarray:
    """A row of XYZ for each of red, green and blue."""
    return np.array([_fixed_point(tags[name], 3, 8) for name in (b"rXYZ", b"gXYZ", b"bXYZ")])


def _curve(tag: bytes) -> Conversion:
    """From levels to light, both from 0, with 1 for white."""
    if tag[:4] == b"curv":
        table = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(table) < 2:
            return lambda x: x ** (table[0] / 256 if len(table) else 1)
        slope = (float(table[-1]) - float(table[-2])) * (len(table) - 1)
        return lambda x: (np.interp(x, np.linspace(0, 1, len(table)), table) + slope * np.maximum(x - 1, 0)) / 65535
    kind = int.from_bytes(tag[8:10])
    given = dict(zip("gabcdef", _fixed_point(tag, _PARAMETERS[kind], 12), strict=False))  # as ICC.1 names them
    g, a, b, c, d, e, f = (given.get(name, float(name == "a")) for name in "gabcdef")
    if kind < 3:
        return lambda x: np.maximum(a * x + b, 0) ** g + c
    return lambda x: np.where(x >= d, np.maximum(a * x + b, 0) ** g + e, c * x + f)
