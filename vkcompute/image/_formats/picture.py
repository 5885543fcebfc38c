"""An image with what its file says of its colours."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vkcompute.errors import UnsupportedError

MOST_PIXELS = 1 << 30


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # (H, W, C), upright; alpha is last, and not premultiplied
    colours: Literal["grey", "rgb", "cmyk", "data"]  # the channels of data mean nothing, so none is alpha
    profile: bytes | None = None  # ICC
    dpi: tuple[float, float] | None = None
    png_chunks: dict[bytes, bytes] = field(default_factory=dict)  # those that say what the levels mean

    @property
    def has_alpha(self) -> bool:
        return (self.colours, self.pixels.shape[2]) in (("grey", 2), ("rgb", 4))


def opaque(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind == "u" else 1


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnsupportedError(f"has {width:,}×{height:,} pixels, and the limit is {MOST_PIXELS:,}")
