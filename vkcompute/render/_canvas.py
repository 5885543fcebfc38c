"""Adding up the samples of pixels."""

import functools
import math
from collections.abc import Callable

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.operations.shipped import kernel
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel

_UNLIMITED = 3e38


@functools.cache
def sample_offsets(samples: int) -> np.ndarray:
    """From a pixel's middle: the rank-1 lattice whose points lie farthest apart. No two share a row or a column."""
    steps = np.array([step for step in range(1, samples + 1) if math.gcd(step, samples) == 1])
    x = np.arange(samples)
    y = steps[:, None] * x % samples
    gaps = np.minimum(x, samples - x) ** 2 + np.minimum(y, samples - y) ** 2
    return (np.column_stack([x, y[gaps[:, 1:].min(axis=1, initial=samples**2).argmax()]]) + 0.5) / samples - 0.5


def invocations(size: tuple[int, ...]) -> tuple[int, int]:
    """For the tiles of surface.glsl over a width and a height."""
    return 64 * ceil_div(size[0], 8), ceil_div(size[1], 8)


class Canvas:
    """The sums of a band's samples, as shade.comp keeps them."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.form, self._size, self._count = (shape, dtype), shape[::-1], 3 * math.prod(shape)
        self._is_linear, self._turn = dtype == np.float32, 0
        self._ceiling = _UNLIMITED if self._is_linear else 1.0
        self._sums = device.zeros(self._count + 1 + 2 * math.prod(ceil_div(side, 8) for side in shape), np.float32)
        self._words = device.empty(-(-self._count * dtype.itemsize // 4), np.uint32)
        self._band = self._words.view_at(0, (*shape, 3), dtype)

    def add(self, shade: Kernel, buffers: tuple[Array, ...], corner: np.ndarray, is_first: bool) -> None:
        self._turn = (self._turn + 1) % (1 << 20)
        sample = {"corner": corner, "ceiling": self._ceiling, "is_first": int(is_first)}
        layers = 2 if shade.device.is_gpu else 1
        shade((*invocations(self._size), layers), *buffers, self._sums, size=self._size, turn=self._turn + 2, **sample)

    def mean(self, samples: int) -> Array:
        resolve, form = kernel(self._sums.device, "render/resolve"), {"is_linear": int(self._is_linear)}
        resolve(len(self._words), self._sums, self._words, count=self._count, samples=samples, **form)
        return self._band

    def mend(self, corners: np.ndarray, colors_at: Callable[[np.ndarray], np.ndarray]) -> None:
        """Work out again the pixels that the driver cut short. `corners` are the samples of the first pixel."""
        flag = self._sums[self._count]
        if not flag.numpy():
            return
        flag.fill(0)
        sums = self._sums[: self._count].numpy().reshape(*self._size[::-1], 3)
        is_cut = np.isnan(sums[..., 0])
        pixels = np.argwhere(is_cut)[:, ::-1].astype(np.float32)
        sums[is_cut] = 0
        for corner in corners.astype(np.float32):
            sums[is_cut] += np.minimum(colors_at(corner + pixels), self._ceiling)
        self._sums[: self._count] = sums.reshape(-1)
