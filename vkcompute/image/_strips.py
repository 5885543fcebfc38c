"""Several filters in turn on a picture, a strip of rows at a time, so that it need not fit in memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkcompute._arguments import Progress, check_memory
from vkcompute.image._alpha import Filter, apply
from vkcompute.image._formats.picture import Picture
from vkcompute.runtime import pieces
from vkcompute.runtime.registry import DeviceLike

_COPIES = 4  # of a strip, as float32, that are alive at once
_COLUMNS_BYTES = 64 << 20  # of a file that is stored by columns, between two returns of its pages


@dataclasses.dataclass(frozen=True)
class Chain:
    """It can be sent to a worker."""

    filters: Sequence[Filter]
    mode: str
    colours: Any
    device: DeviceLike

    def plan(self, shape: tuple[int, ...], most: int) -> list[pieces.Piece]:
        """Strips of about `most` samples, or more where their halos would outweigh them."""
        halo, row = sum(each.halo for each in self.filters), shape[1] * shape[2]
        rows = max(most // row, 2 * halo, 1)
        strips = pieces.plan(shape[:1], [halo], 3 * rows, rows, periodic=self.mode == "wrap")
        tallest = max(len(strip.reach[0]) for strip in strips)
        check_memory(4 * _COPIES * row * tallest, f"filtering {tallest:,} rows at once", "take smaller filters")
        return strips

    def __call__(self, strip: pieces.Piece, pixels: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        """The strip's core, from its reach. What a border does at a cut spoils only the halo."""
        picture = Picture(pixels, self.colours)
        for done, each in enumerate(self.filters):
            if progress:
                progress("filtering", done, len(self.filters))
            picture = apply(each, picture, mode=self.mode, device=self.device)
        return picture.pixels[strip.inset[0] :][: strip.shape[0]]


def reach_of(strip: pieces.Piece, pixels: Any) -> np.ndarray:
    runs = [_rows(pixels, rows) for rows, _ in pieces.runs(strip.reach[0], len(pixels))]
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def _rows(pixels: Any, rows: slice) -> np.ndarray:
    pieces.forget_pages(pixels)
    if not (isinstance(pixels, np.memmap) and pixels.strides[0] < pixels.strides[1]):
        return np.asarray(pixels[rows])
    copied, step = np.empty(pixels[rows].shape, pixels.dtype), _COLUMNS_BYTES // pixels[:, 0].nbytes + 1
    for at in range(0, pixels.shape[1], step):
        copied[:, at : at + step] = pixels[rows, at : at + step]
        pieces.forget_pages(pixels)
    return copied
