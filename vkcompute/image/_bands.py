"""Filtering measurements band by band, in any type, with no-data left out of the sums."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.formats.images.picture import stored
from vkcompute.image.launch import Border
from vkcompute.image.step import Step
from vkcompute.runtime import DeviceLike

_NEAR = 2.0**-21  # GDAL takes a float for no-data if it is within so much of that value, relatively
_FLOAT32_END = 3.4e38  # files round float32's largest value in many ways


class NoData(NamedTuple):
    """How a raster marks it, apart from a mask. NaN always does."""

    values: tuple[float, ...]  # one that marks a sample, or else one for each band that mark a pixel together
    alpha_band: int | None

    def missing(self, pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        found = np.isnan(pixels) | self.marked(pixels)
        if mask is not None:
            found |= mask == 0
        if self.alpha_band is not None:
            found |= pixels[..., [self.alpha_band]] == 0
        return found

    def marked(self, pixels: np.ndarray) -> np.ndarray:
        """The samples that hold the value. It broadcasts to the pixels."""
        if len(self.values) < 2:
            return _equals(pixels, self.values[0]) if self.values else np.zeros((), bool)
        return np.all([_equals(pixels[..., [band]], value) for band, value in enumerate(self.values)], axis=0)


def filtered(
    steps: Sequence[Step],
    pixels: np.ndarray,
    nodata: NoData | None,
    mask: np.ndarray | None,
    mode: str,
    device: DeviceLike,
) -> np.ndarray:
    """Apply each step in turn. What is no-data stays as it is, and nothing else becomes no-data."""
    missing = nodata.missing(pixels, mask) if nodata else np.zeros(pixels.shape, bool)
    result, was_rounded_down = pixels.copy(), np.zeros(pixels.shape, bool)
    for band in range(pixels.shape[2]):
        at, is_alpha = np.s_[..., band : band + 1], nodata and band == nodata.alpha_band
        for step in steps:
            if is_alpha and not step.spreads_alpha:
                continue
            exact = _filter_band(step, result[at], missing[at], mode, device)
            if is_alpha:
                exact = _visible(exact / step.total, pixels.dtype)
            np.copyto(result[at], stored(exact, pixels.dtype), where=~missing[at])
            was_rounded_down[at] = exact >= result[at]
    if nodata and nodata.values:
        clashes = nodata.marked(result) & ~missing
        for band, value in enumerate(np.broadcast_to(nodata.values, pixels.shape[2]).tolist()):
            if (band != nodata.alpha_band or len(nodata.values) == 1) and (here := clashes[..., band]).any():
                below, above = _neighbours(value, pixels.dtype)
                result[here, band] = np.where(was_rounded_down[here, band], above, below)
    return result


def _visible(alpha: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Above 0, which would mark no-data."""
    return np.maximum(alpha, np.finfo(dtype).tiny if dtype.kind == "f" else 1)


def _filter_band(step: Step, band: np.ndarray, missing: np.ndarray, mode: str, device: DeviceLike) -> np.ndarray:
    """The unrounded result, as float64.

    Taps of one sign are scaled up over the valid cells, to the sum that they had. Others may sum to nothing there, so
    they take a missing cell to be level with the result's own. Either way flat ground stays flat up to a hole's edge.
    """
    values = band.astype(step.float_type(band.dtype))
    base = _base(values, ~missing & np.isfinite(values))
    values[missing] = base
    values -= base
    sums = step.sums(values, Border(mode, -base), device).astype(np.float64, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        if missing.any() and step.is_weighted_mean:
            weights = step.sums((~missing).astype(values.dtype), Border(mode, 1), device)
            sums = np.divide(sums, weights, out=values.astype(np.float64), where=weights != 0) * step.total
        elif missing.any():
            weights = step.sums(missing.astype(values.dtype), Border(mode, 0), device)
            np.add(sums, weights * values.astype(np.float64), out=sums, where=weights != 0)
        return sums + base * step.total


def _base(values: np.ndarray, counted: np.ndarray) -> float:
    """A level between 0 and all the values, which can be taken from each without rounding. The sums then spend their
    digits on the relief, and are exact where there is none."""
    low, high = float(values.min(initial=np.inf, where=counted)), float(values.max(initial=-np.inf, where=counted))
    if low <= 0 <= high or low > high:
        return 0.0
    nearest, farthest = (low, high) if low > 0 else (high, low)
    spacing = math.ulp(farthest) * 2.0 ** (52 - np.finfo(values.dtype).nmant)
    return nearest - math.fmod(nearest, spacing)


def _equals(samples: np.ndarray, value: float) -> np.ndarray:
    if samples.dtype.kind != "f":
        return samples == value
    if samples.dtype == np.float32 and _FLOAT32_END < abs(value) < math.inf:
        return samples * math.copysign(1, value) > _FLOAT32_END
    if not math.isfinite(value) or value == 0:
        return samples == value
    with np.errstate(over="ignore"):
        return np.abs(samples - value) <= _NEAR * abs(value)


def _neighbours(value: float, dtype: np.dtype) -> tuple[float, float]:
    """The nearest values below and above that are not taken for it. At an end of the type's range, both lie inside."""
    if dtype.kind == "f":
        largest = _FLOAT32_END if dtype == np.float32 else float(np.finfo(dtype).max)
        least, value = -largest, min(max(value, -largest), largest)
        gap = max(2 * _NEAR * abs(value), float(np.finfo(dtype).tiny))
    else:
        least, largest, gap = np.iinfo(dtype).min, np.iinfo(dtype).max, 1
    below, above = value - gap, value + gap
    return below if below >= least else above, above if above <= largest else below
