"""The pixels of a TIFF, read as they are asked for. tifffile reads a part of a compressed page only through Zarr."""

import functools
import importlib.util
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vkcompute.base import files
from vkcompute.base.integers import ceil_div
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import UnavailableError

_BUILT_IN = (1, 8, 32946, 32773, 34925)  # what tifffile decodes alone: none, two codes of deflate, PackBits and LZMA
_LARGEST_SEGMENT = 64 << 20  # bytes of a strip or tile of a file that is read in parts, since each is decoded whole


class Rows:
    """Like an array of (H, W, C), of which only runs of rows can be taken. `blank` is what a sparse file leaves out."""

    def __init__(self, path: Path, page: Any, blank: float = 0) -> None:
        self._path, self.dtype, self._blank = path, page.dtype, blank
        self.shape = page.imagelength, page.imagewidth, page.samplesperpixel
        self.size = page.size
        self._tall = page.tilelength if page.is_tiled else page.rowsperstrip
        self._across = ceil_div(page.imagewidth, page.tilewidth) if page.is_tiled else 1
        self._planes = page.shaped[0]
        self._segments = np.column_stack([page.dataoffsets, page.databytecounts]).tolist()
        self._decode = functools.partial(page.decode, jpegtables=page.jpegtables)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        with decoding(self._path, "a TIFF file", "tifffile"):
            return self.decoded(rows)

    def decoded(self, rows: slice) -> np.ndarray:
        """Decodes the strips or tiles that they cross."""
        found = np.full((rows.stop - rows.start, *self.shape[1:]), self._blank, self.dtype)
        crossed = range(rows.start // self._tall * self._across, ceil_div(rows.stop, self._tall) * self._across)
        in_plane = ceil_div(len(self), self._tall) * self._across
        with files.reading(self._path) as file:
            for index in (plane * in_plane + at for plane in range(self._planes) for at in crossed):
                offset, nbytes = self._segments[index]
                file.seek(offset)
                segment, (plane, _, top, left, _), _ = self._decode(file.read(nbytes) if nbytes else None, index)
                if segment is not None:
                    part = segment[0, max(rows.start - top, 0) : rows.stop - top, : self.shape[1] - left]
                    place = found[max(top - rows.start, 0) :, left:, plane:]
                    place[: len(part), : part.shape[1], : part.shape[2]] = part
        return found


class _GdalRows(Rows):
    """GDAL has the decoders that tifffile has only with imagecodecs, such as LZW's and the predictor of floats."""

    def decoded(self, rows: slice) -> np.ndarray:
        with require("rasterio", self._path).open(self._path.absolute(), driver="GTiff") as dataset:
            return np.moveaxis(dataset.read(window=((rows.start, rows.stop), (0, self.shape[1]))), 0, -1)


def has_decoder(page: Any) -> bool:
    """GDAL would turn compressed CMYK of 8 bits into RGB."""
    is_cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED and page.bitspersample == 8
    return _tifffile_decodes(page) or (not is_cmyk and importlib.util.find_spec("rasterio") is not None)


def _tifffile_decodes(page: Any) -> bool:
    if importlib.util.find_spec("imagecodecs"):
        return page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS
    return page.compression in _BUILT_IN and page.predictor <= 2 and page.bitspersample in (1, 8 * page.dtype.itemsize)


def _is_mappable(page: Any) -> bool:
    return page.is_final and page.shaped[0] == 1 and all(page.databytecounts)


def can_be_read_in_parts(page: Any) -> bool:
    segment_bytes = math.prod(page.chunks) * page.dtype.itemsize
    return has_decoder(page) and (_is_mappable(page) or segment_bytes <= _LARGEST_SEGMENT)


def rows_of(path: Path, page: Any, blank: float = 0) -> Rows:
    if _tifffile_decodes(page):
        return Rows(path, page, blank)
    if page.is_mask or not has_decoder(page):
        raise UnavailableError(f"its {page.compression.name} compression needs a decoder: `pip install imagecodecs`")
    return _GdalRows(path, page, blank)


def pixels_of(path: Path, page: Any, blank: float = 0) -> Any:
    """Of the first page, left in the file."""
    return np.atleast_3d(tifffile.memmap(path, page=0, mode="r")) if _is_mappable(page) else rows_of(path, page, blank)
