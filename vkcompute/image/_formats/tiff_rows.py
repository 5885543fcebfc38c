"""The pixels of a large TIFF, read as they are asked for."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vkcompute import _files
from vkcompute._formats import decoding


class Rows:
    """Like an array of (H, W, C), of which only runs of rows can be taken."""

    def __init__(self, path: Path, page: Any) -> None:
        self._path, self.dtype = path, page.dtype
        self.shape = page.imagelength, page.imagewidth, page.samplesperpixel
        self.size = page.size
        self._tall = page.tilelength if page.is_tiled else page.rowsperstrip
        self._across = -(-page.imagewidth // page.tilewidth) if page.is_tiled else 1
        self._planes = page.shaped[0]
        self._segments = np.column_stack([page.dataoffsets, page.databytecounts]).tolist()
        self._decode = functools.partial(page.decode, jpegtables=page.jpegtables)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        """Decodes the strips or tiles that they cross."""
        found = np.zeros((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        crossed = range(rows.start // self._tall * self._across, -(-rows.stop // self._tall) * self._across)
        in_plane = -(-len(self) // self._tall) * self._across
        with _files.reading(self._path) as file, decoding(self._path, "a TIFF file", "tifffile"):
            for index in (plane * in_plane + at for plane in range(self._planes) for at in crossed):
                offset, nbytes = self._segments[index]
                file.seek(offset)
                segment, (plane, _, top, left, _), _ = self._decode(file.read(nbytes) if nbytes else None, index)
                if segment is not None:
                    part = segment[0, max(rows.start - top, 0) : rows.stop - top, : self.shape[1] - left]
                    place = found[max(top - rows.start, 0) :, left:, plane:]
                    place[: len(part), : part.shape[1], : part.shape[2]] = part
        return found


def is_mappable(page: Any) -> bool:
    return page.is_final and page.shaped[0] == 1


def pixels_of(path: Path, page: Any) -> Any:
    return np.atleast_3d(tifffile.memmap(path, page=0, mode="r")) if is_mappable(page) else Rows(path, page)
