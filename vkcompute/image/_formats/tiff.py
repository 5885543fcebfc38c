"""TIFF. Pillow knows its compressions, and tifffile its deep colour."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from vkcompute.errors import UnavailableError, UnsupportedError
from vkcompute.image._formats import pillow
from vkcompute.image._formats.picture import Picture, check_size, opaque, upright

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_COLOURS: dict[int, Any] = {1: "grey", 2: "rgb", 5: "cmyk"}
_PHOTOMETRIC = {"grey": "minisblack", "rgb": "rgb", "cmyk": "separated", "data": "minisblack"}
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_INCH, _CENTIMETRE = 2, 3


def read(file: BinaryIO) -> Picture:
    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        if (count := sum(not each.aspage().is_reduced for each in tiff.pages)) > 1:
            raise UnsupportedError(f"has {count} pages, and only single images are filtered")
        check_size(page.imagewidth, page.imagelength)
        if page.dtype not in (np.bool_, np.uint8, np.uint16, np.float32):
            raise UnsupportedError(f"has {page.dtype} samples; expected uint8, uint16 or float32")
        is_data = (
            page.photometric == 1 and page.samplesperpixel > 1 and not set(page.extrasamples) & {_PREMULTIPLIED, _ALPHA}
        )
        if not is_data and (page.bitspersample <= 8 or (page.samplesperpixel, page.photometric) == (1, 1)):
            return pillow.read(file)
        if page.photometric not in _COLOURS or page.bitspersample != 8 * page.dtype.itemsize:
            raise UnsupportedError(
                f"has {page.bitspersample}-bit {page.photometric.name} colours; expected grey, RGB or CMYK"
            )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise UnavailableError(
                f"its {page.compression.name} compression needs a decoder: `pip install imagecodecs`"
            )
        pixels = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
        if _PREMULTIPLIED in page.extrasamples:
            pixels = _unpremultiplied(pixels)
        per_inch = {_INCH: 1, _CENTIMETRE: 2.54}.get(page.resolutionunit, 0)
        across, down = (value * per_inch for value in page.resolution)
        return Picture(
            upright(pixels, page.tags.valueof("Orientation")),
            "data" if is_data or 0 in page.extrasamples else _COLOURS[page.photometric],
            page.tags.valueof("InterColorProfile"),
            (across, down) if min(across, down) > 1 and max(across, down) < 65536 else None,
        )


def _unpremultiplied(pixels: np.ndarray) -> np.ndarray:
    top, alpha = opaque(pixels.dtype), pixels[..., -1:]
    colour = np.divide(pixels[..., :-1] * float(top), alpha, out=np.zeros(pixels[..., :-1].shape), where=alpha > 0)
    return np.dstack([colour if top == 1 else np.rint(colour.clip(0, top)), alpha]).astype(pixels.dtype)


def write(picture: Picture, path: Path) -> None:
    channels = picture.pixels.shape[2]
    tifffile.imwrite(
        path,
        picture.pixels[..., 0] if channels == 1 else picture.pixels,
        photometric=_PHOTOMETRIC[picture.colours],
        planarconfig="contig" if channels > 1 else None,
        extrasamples=[_ALPHA] if picture.has_alpha else [0] * (channels - 1) if picture.colours == "data" else None,
        compression="zlib",
        iccprofile=picture.profile,
        resolution=picture.dpi,
        metadata=None,
    )
