"""TIFF. Pillow knows its compressions, and tifffile its deep colour."""

import math
import os
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile

from vkcompute._arguments import check_memory
from vkcompute._orientation import upright
from vkcompute.errors import UnavailableError, UnsupportedError
from vkcompute.image._formats import pillow, tiff_rows
from vkcompute.image._formats.picture import Picture, check_size, opaque

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_COLOURS: dict[int, Any] = {1: "grey", 2: "rgb", 5: "cmyk"}
_PHOTOMETRIC = {"grey": "minisblack", "rgb": "rgb", "cmyk": "separated", "data": "minisblack"}
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_INCH, _CENTIMETRE = 2, 3
_LARGE = 128 << 20  # bytes of pixels, past which they are read as they are needed
_LARGEST_SEGMENT = 64 << 20  # bytes of a strip or tile of such a file, which is decoded whole
_STRIP_BYTES, _MOST_THREADS = 256 << 10, 16
_MOST_CLASSIC = 2**32 - 2**26  # bytes of pixels, past which it is a BigTIFF


def read(file: BinaryIO, by_rows: bool = False) -> Picture:
    """With `by_rows`, the pixels of a large one that needs no conversion stay in the file."""
    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        if (count := sum(not each.aspage().is_reduced for each in tiff.pages)) > 1:
            raise UnsupportedError(f"has {count} pages, and only single images are filtered")
        if not (stays := by_rows and page.nbytes > _LARGE and _is_plain(page)):
            check_size(page.imagewidth, page.imagelength)
            check_memory(2 * page.nbytes, "its pixels", "save it without compression or with deflate, and write .tif")
        if page.dtype not in (np.bool_, np.uint8, np.uint16, np.float32):
            raise UnsupportedError(f"has {page.dtype} samples; expected uint8, uint16 or float32")
        is_data = (
            page.photometric == 1 and page.samplesperpixel > 1 and not set(page.extrasamples) & {_PREMULTIPLIED, _ALPHA}
        )
        if not (is_data or stays) and (page.bitspersample <= 8 or (page.samplesperpixel, page.photometric) == (1, 1)):
            return pillow.read(file)
        if page.photometric not in _COLOURS or page.bitspersample != 8 * page.dtype.itemsize:
            raise UnsupportedError(
                f"has {page.bitspersample}-bit {page.photometric.name} colours; expected grey, RGB or CMYK"
            )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise UnavailableError(
                f"its {page.compression.name} compression needs a decoder: `pip install imagecodecs`"
            )
        if stays:
            pixels = tiff_rows.pixels_of(Path(file.name), page)
        else:
            pixels = _unpremultiplied(page) if _PREMULTIPLIED in page.extrasamples else _whole(page)
            pixels = upright(pixels, page.tags.valueof("Orientation"))
        per_inch = {_INCH: 1, _CENTIMETRE: 2.54}.get(page.resolutionunit, 0)
        across, down = (value * per_inch for value in page.resolution)
        return Picture(
            pixels,
            "data" if is_data or 0 in page.extrasamples else _COLOURS[page.photometric],
            page.tags.valueof("InterColorProfile"),
            (across, down) if min(across, down) > 1 and max(across, down) < 65536 else None,
        )


def _is_plain(page: Any) -> bool:
    return (
        page.photometric in _COLOURS
        and page.bitspersample == 8 * page.dtype.itemsize
        and page.compression in tifffile.TIFF.DECOMPRESSORS
        and page.predictor in tifffile.TIFF.UNPREDICTORS
        and page.tags.valueof("Orientation", 1) == 1
        and set(page.extrasamples) <= ({0, _ALPHA} if page.photometric == 1 else {_ALPHA})
        and (tiff_rows.is_mappable(page) or math.prod(page.chunks) * page.dtype.itemsize <= _LARGEST_SEGMENT)
    )


def _whole(page: Any) -> np.ndarray:
    return np.moveaxis(page.asarray(), page.axes.index("S"), -1)


def _unpremultiplied(page: Any) -> np.ndarray:
    pixels = _whole(page)
    top, alpha = opaque(pixels.dtype), pixels[..., -1:]
    colour = np.divide(pixels[..., :-1] * float(top), alpha, out=np.zeros(pixels[..., :-1].shape), where=alpha > 0)
    return np.dstack([colour if top == 1 else np.rint(colour.clip(0, top)), alpha]).astype(pixels.dtype)


def write(picture: Picture, path: Path) -> None:
    write_strips(picture, [picture.pixels], path)


def write_strips(picture: Picture, strips: Iterable[np.ndarray], path: Path) -> None:
    """`strips` are all the rows, in the place of the picture's own."""
    (height, width, channels), dtype = picture.pixels.shape, picture.pixels.dtype.newbyteorder("=")
    row_bytes = width * channels * dtype.itemsize
    rows = min(math.ceil(_STRIP_BYTES / row_bytes), height)
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS), "vkcompute-deflate")
    try:
        _write(picture, _deflated(strips, rows, threads), path, dtype, rows, height * row_bytes > _MOST_CLASSIC)
    finally:
        threads.shutdown(cancel_futures=True)


def _deflated(strips: Iterable[np.ndarray], rows: int, threads: ThreadPoolExecutor) -> Iterator[bytes]:
    """So many rows at a time. One strip is deflated while the next is made."""
    earlier: Iterable[bytes] = ()
    left: Any = ()
    for strip in strips:
        strip = np.concatenate([left, strip]) if len(left) else np.ascontiguousarray(strip)
        whole = len(strip) // rows * rows
        started = threads.map(zlib.compress, [strip[at : at + rows].data for at in range(0, whole, rows)])
        yield from earlier
        earlier, left = started, strip[whole:]
    yield from earlier
    if len(left):
        yield zlib.compress(left.data)


def _write(picture: Picture, data: Iterator[bytes], path: Path, dtype: np.dtype, rows: int, is_big: bool) -> None:
    channels = picture.pixels.shape[2]
    tifffile.imwrite(
        path,
        data,
        shape=picture.pixels.shape[: 2 if channels == 1 else 3],
        dtype=dtype,
        rowsperstrip=rows,
        bigtiff=is_big,
        photometric=_PHOTOMETRIC[picture.colours],
        planarconfig="contig" if channels > 1 else None,
        extrasamples=[_ALPHA] if picture.has_alpha else [0] * (channels - 1) if picture.colours == "data" else None,
        compression="zlib",
        iccprofile=picture.profile,
        resolution=picture.dpi,
        metadata=None,
    )
