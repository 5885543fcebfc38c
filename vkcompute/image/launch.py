"""What the filters' methods share, and launching any of the shaders of pixels.glsl."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.image.taps import Taps
from vkcompute.operations import ChosenForm
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

Mode = Literal["reflect", "constant", "nearest", "mirror", "wrap"]
MODES = get_args(Mode)
FLOAT = np.dtype(np.float32)
_BORDER = glsl_numbers("common/border.glsl")

Shape = tuple[int, ...]
Pair = tuple[int, int]  # down, across
Tile = tuple[int, int, int]  # rows and elements, and the invocations that make them


class Border(NamedTuple):
    mode: str
    cval: float


class Request(NamedTuple):
    """A filter, and the dtype and shape (H, W, C) of the whole image, by which its method is chosen."""

    name: str  # of the public function, for messages
    taps: Taps
    border: Border
    dtype: np.dtype
    shape: Shape


class Patch(NamedTuple):
    """Pixels to be made: `shape` of them, of `dtype`, the first with its first tap on source[corner]."""

    form: ChosenForm
    source: Array
    shape: Shape
    dtype: np.dtype
    corner: Pair
    border: Border
    unusual: Array  # of shaders/image/unusual.glsl

    @property
    def channels(self) -> int:
        return self.source.shape[2]

    def down_columns(self, dtype: np.dtype) -> "Patch":
        """For the first of two passes, which makes every column of the source."""
        return self._replace(shape=(self.shape[0], self.source.shape[1]), dtype=dtype, corner=(self.corner[0], 0))

    def empty_target(self) -> Array:
        return self.form.device.empty((*self.shape, self.channels), self.dtype)

    def source_arguments(self) -> dict[str, int]:
        """How a shader is to read the source, with the border's constant as its bits."""
        with np.errstate(over="ignore"):
            fill = np.array(self.border.cval, self.source.dtype).view(f"u{self.source.dtype.itemsize}")
        return {
            "source_width": self.source.shape[1],
            "source_height": self.source.shape[0],
            "origin_x": self.corner[1],
            "origin_y": self.corner[0],
            "mode": getattr(_BORDER, self.border.mode.upper()),
            "fill": int(fill),
        }

    def arguments(self, taps_shape: Pair) -> dict[str, int]:
        target = {"target_width": self.shape[1], "target_height": self.shape[0]}
        return self.source_arguments() | target | {"taps_width": taps_shape[1], "taps_height": taps_shape[0]}

    def launch(self, shader: str, constants: dict[str, int], tile: Tile, taps_shape: Pair, *buffers: Array) -> Array:
        """`buffers` follow the source and the target."""
        target = self.empty_target()
        bits = {"SOURCE_BITS": 8 * self.source.dtype.itemsize, "TARGET_BITS": 8 * self.dtype.itemsize}
        rows, elements, invocations = tile
        size = ceil_div(self.shape[1] * self.channels, elements) * invocations, ceil_div(self.shape[0], rows)
        kernel = self.form.kernel(shader, CHANNELS=self.channels, **bits, **constants)
        kernel(size, self.source.words(), target.words(), *buffers, **self.arguments(taps_shape))
        return target


class Method(NamedTuple):
    name: str
    run: Callable[[Patch], Array]
    products: int  # for one element of the result
    through_floats: bool = False
