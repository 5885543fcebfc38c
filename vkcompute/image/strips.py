"""Several filters in turn on a picture, a strip of rows at a time, so that it need not fit in memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, check_memory
from vkcompute.base.host_memory import forget_pages
from vkcompute.formats.images.picture import Picture, opaque, stored
from vkcompute.image import _bands
from vkcompute.image.launch import Border
from vkcompute.image.step import Step
from vkcompute.runtime import DeviceLike
from vkcompute.scaling import pieces

_COPIES = 4  # of a strip, as float32, that are alive at once
_BAND_COST = 4  # filtering band by band, through float64, takes so many times that memory
_SHADERS_TYPES = ("uint8", "uint16", "float32")
_COLUMNS_BYTES = 64 << 20  # of a file that is stored by columns, between two returns of its pages


@dataclasses.dataclass(frozen=True)
class Chain:
    """It can be sent to a worker."""

    steps: Sequence[Step]
    mode: str
    device: DeviceLike
    has_alpha: bool
    by_bands: bool
    nodata: _bands.NoData | None

    @staticmethod
    def of(steps: Sequence[Step], mode: str, device: DeviceLike, picture: Picture) -> "Chain":
        """A raster's alpha marks its no-data, and does not weigh the other bands."""
        raster, dtype, nodata = picture.raster, picture.pixels.dtype, None
        if raster and (dtype.kind == "f" or raster.nodata or raster.mask is not None or raster.alpha_band is not None):
            nodata = _bands.NoData(raster.nodata, raster.alpha_band)
        has_alpha = picture.has_alpha and not nodata
        by_bands = bool(nodata) or not (has_alpha or dtype.name in _SHADERS_TYPES)
        return Chain(steps, mode, device, has_alpha, by_bands, nodata)

    def plan(self, shape: tuple[int, ...], most: int) -> list[pieces.Piece]:
        """Strips of about `most` samples, or more where their halos would outweigh them."""
        halo, row = sum(each.halo for each in self.steps), shape[1] * shape[2]
        cost = _BAND_COST if self.by_bands else 1
        rows = max(most // (cost * row), 2 * halo, 1)
        strips = pieces.plan(shape[:1], [halo], 3 * rows, rows, periodic=self.mode == "wrap")
        tallest = max(len(strip.reach[0]) for strip in strips)
        check_memory(4 * _COPIES * cost * row * tallest, f"filtering {tallest:,} rows at once", "take smaller filters")
        return strips

    def __call__(
        self, strip: pieces.Piece, pixels: np.ndarray, mask: np.ndarray | None, progress: Progress | None = None
    ) -> np.ndarray:
        """The strip's core, from its reach. What a border does at a cut spoils only the halo."""
        pixels = pixels.astype(pixels.dtype.name, copy=False)
        core = slice(strip.inset[0], strip.inset[0] + strip.shape[0])
        if self.by_bands:
            return _bands.filtered(self.steps, pixels, self.nodata, mask, self.mode, self.device)[core]
        for done, step in enumerate(self.steps):
            if progress:
                progress("filtering", done, len(self.steps))
            if self.has_alpha:
                pixels = _filter_with_alpha(step, pixels, self.mode, self.device)
            else:
                pixels = step.sums(pixels, Border(self.mode, 0), self.device)
        return pixels[core]


def _filter_with_alpha(step: Step, pixels: np.ndarray, mode: str, device: DeviceLike) -> np.ndarray:
    """Premultiplied, so that the colour of a transparent pixel never shows."""
    top = opaque(pixels.dtype)
    premultiplied = pixels.astype(step.float_type(pixels.dtype))
    if pixels.dtype.kind == "f":
        premultiplied[pixels[..., -1] == 0] = 0  # a hidden colour may be NaN
    premultiplied[..., :-1] *= premultiplied[..., -1:] / top
    result = step.sums(premultiplied, Border(mode, 0), device)
    result[..., -1] = result[..., -1] / step.total if step.spreads_alpha else premultiplied[..., -1]
    # By the alpha before it is clipped, or a sharpened edge of one colour would get a fringe.
    alpha = result[..., -1:]
    result[..., :-1] = np.divide(result[..., :-1] * top, alpha, out=np.zeros_like(result[..., :-1]), where=alpha > 0)
    np.clip(alpha, 0, top, out=alpha)
    return stored(result, pixels.dtype)


def reach_of(strip: pieces.Piece, picture: Picture) -> tuple[np.ndarray, np.ndarray | None]:
    """Of the pixels, and of their mask."""
    mask = picture.raster.mask if picture.raster else None
    return _reach(strip, picture.pixels), None if mask is None else _reach(strip, mask)


def _reach(strip: pieces.Piece, pixels: Any) -> np.ndarray:
    runs = [_rows(pixels, rows) for rows, _ in pieces.runs(strip.reach[0], len(pixels))]
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def _rows(pixels: Any, rows: slice) -> np.ndarray:
    forget_pages(pixels)
    if not (isinstance(pixels, np.memmap) and pixels.strides[0] < pixels.strides[1]):
        return np.asarray(pixels[rows])
    copied, step = np.empty(pixels[rows].shape, pixels.dtype), _COLUMNS_BYTES // pixels[:, 0].nbytes + 1
    for at in range(0, pixels.shape[1], step):
        copied[:, at : at + step] = pixels[rows, at : at + step]
        forget_pages(pixels)
    return copied
