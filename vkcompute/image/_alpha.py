"""Filtering a picture with alpha, such that the colour of a transparent pixel never shows."""

import numpy as np

from vkcompute.formats.images.picture import opaque, stored
from vkcompute.image.launch import Border
from vkcompute.image.step import Step
from vkcompute.runtime import DeviceLike


def filtered(step: Step, pixels: np.ndarray, mode: str, device: DeviceLike) -> np.ndarray:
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
