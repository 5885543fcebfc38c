"""An image with what its file says of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.formats.images.exif import TRANSPOSED, Exif
from vkcompute.formats.images.geotiff import Raster

Colours = Literal["grey", "rgb", "cmyk", "data"]  # the channels of data mean nothing, so none is alpha

MOST_PIXELS = 1 << 30
DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # (H, W, C), upright; alpha is last, and not premultiplied
    colours: Colours
    profile: bytes | None = None  # ICC
    dpi: tuple[float, float] | None = None
    png_chunks: dict[bytes, bytes] = field(default_factory=dict)  # those that say what the levels mean
    exif: Exif | None = None
    raster: Raster | None = None
    to_srgb: Callable[[np.ndarray], np.ndarray] | None = None  # for the pixels, as they are written
    notes: tuple[str, ...] = ()  # of what is lost, for the user

    @property
    def has_alpha(self) -> bool:
        return (self.colours, self.pixels.shape[2]) in (("grey", 2), ("rgb", 4))


def opaque(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def stored(exact: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """As samples of this type. Integers are rounded and saturated."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return exact.astype(dtype, copy=False)
    return np.rint(exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)


def upright_dpi(dpi: Sequence[float] | None, orientation: object) -> tuple[float, float] | None:
    """Across and down, if a file's are credible."""
    if not dpi or not all(1 < value < 65536 for value in dpi):
        return None
    return (float(dpi[1]), float(dpi[0])) if orientation in TRANSPOSED else (float(dpi[0]), float(dpi[1]))


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnsupportedError(f"has {width:,}×{height:,} pixels, and the limit is {MOST_PIXELS:,}")
