"""Filtering a picture that may have alpha, such that the colour of a transparent pixel never shows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.image._filters import correlate
from vkcompute.image._formats.picture import Picture, opaque


class Filter(NamedTuple):
    run: Callable[..., np.ndarray]
    # The sum of the taps. None for a filter that finds edges: it would make everything transparent, so alpha is kept.
    gain: float | None
    halo: int = 0  # the rows that it reads to each side

    @staticmethod
    def of(taps: np.ndarray) -> "Filter":
        total = float(taps.sum())
        spreads = abs(total - 1) < 0.05 or taps.min() >= 0 < total
        return Filter(functools.partial(correlate, taps=taps), total if spreads else None, len(taps) // 2)


def apply(filter_: Filter, picture: Picture, **options: Any) -> Picture:
    if not picture.has_alpha:
        return dataclasses.replace(picture, pixels=filter_.run(picture.pixels, **options))
    dtype, top = picture.pixels.dtype, opaque(picture.pixels.dtype)
    premultiplied = picture.pixels.astype(np.float32)
    premultiplied[..., :-1] *= premultiplied[..., -1:] / np.float32(top)
    result = filter_.run(premultiplied, **options)
    result[..., -1] = premultiplied[..., -1] if filter_.gain is None else result[..., -1] / filter_.gain
    # By the alpha before it is clipped, or a sharpened edge of one colour would get a fringe.
    alpha = result[..., -1:]
    result[..., :-1] = np.divide(result[..., :-1] * top, alpha, out=np.zeros_like(result[..., :-1]), where=alpha > 0)
    np.clip(alpha, 0, top, out=alpha)
    return dataclasses.replace(
        picture, pixels=result if dtype.kind == "f" else np.rint(result.clip(0, top)).astype(dtype)
    )
