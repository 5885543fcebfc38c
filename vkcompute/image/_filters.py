"""The public filters. Each checks its input as an `_Input`, works out its taps, and applies them.

An image is (H, W) or (H, W, C) with 1 to 4 channels, and a signal is (N,), of uint8, uint16 or float32. The result has
the input's shape and dtype, integers being rounded and saturated. `mode` and `cval` say what lies past the edges, as in
`scipy.ndimage`. A Dask array gives a Dask array.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import option
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.image._run import Image, filtered
from vkcompute.image.launch import MODES, Border, Mode, Pair, Shape
from vkcompute.image.taps import (
    HIGHPASS,
    LARGEST,
    Taps,
    box_weights,
    check_layout,
    checked,
    gaussian_weights,
    number,
    per_axis,
    sharpening_weights,
)
from vkcompute.operations import place
from vkcompute.runtime import Array, DeviceLike, as_numpy
from vkcompute.scaling import lazy

_HIGHPASS = Taps((1, 1), HIGHPASS)
_KEPT_TAPS = 32  # of each kind


def correlate(
    image: Image,
    taps: ArrayLike,
    mode: Mode = "reflect",
    cval: float = 0,
    origin: int | tuple[int, int] = 0,
    *,
    device: DeviceLike = None,
) -> Image:
    """Correlate each channel with the taps, as `scipy.ndimage.correlate` does.

    The tap at `size // 2 + origin` of each axis lies on the result's pixel. Taps may be larger than the image.
    NaN and infinity do not spread through a tap of zero.
    """
    source = _Input("correlate", image, mode, cval, device)
    return source.apply(source.given(taps, origin))


def convolve(
    image: Image,
    taps: ArrayLike,
    mode: Mode = "reflect",
    cval: float = 0,
    origin: int | tuple[int, int] = 0,
    *,
    device: DeviceLike = None,
) -> Image:
    """Convolve each channel with the taps, as `scipy.ndimage.convolve` does: correlate with them turned round."""
    source = _Input("convolve", image, mode, cval, device)
    return source.apply(source.given(taps, origin))


def box(
    image: Image, size: int | tuple[int, int], mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The mean over a box of `size`, or (height, width), pixels."""
    source = _Input("box", image, mode, cval, device)
    return source.apply(_box_taps(*per_axis(size, source.axes, 1, "box: size", whole=True)))


def gaussian(
    image: Image,
    sigma: float | tuple[float, float],
    mode: Mode = "reflect",
    cval: float = 0,
    *,
    truncate: float = 4.0,
    device: DeviceLike = None,
) -> Image:
    """Blur with a Gaussian of standard deviation `sigma`, or (down, across), cut off at `truncate` times that."""
    source = _Input("gaussian", image, mode, cval, device)
    sigmas = per_axis(sigma, source.axes, 0, "gaussian: sigma")
    return source.apply(_gaussian_taps(*sigmas, number(truncate, "gaussian: truncate")))


def highpass(image: Image, mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None) -> Image:
    """Correlate with [[¼, −1, ¼], [−1, 3, −1], [¼, −1, ¼]]. In an integer image, negative results become 0."""
    return _Input("highpass", image, mode, cval, device, axes=2).apply(_HIGHPASS)


def sharpen(
    image: Image, amount: float = 1.0, mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The image plus `amount` times its `highpass`, negative parts included."""
    source = _Input("sharpen", image, mode, cval, device, axes=2)
    return source.apply(_sharpening_taps(number(amount, "sharpen: amount")))


def fir(
    signal: Image, taps: ArrayLike, mode: Mode = "constant", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The causal filter y[n] = Σ taps[k] · x[n − k] on a signal (N,) or (N, C), as `scipy.signal.lfilter(taps, 1, x)`.

    As there, NaN spreads through a tap of zero too.
    For a filter centred on each sample, give the signal to `correlate` or `convolve`.
    """
    source = _Input("fir", signal, mode, cval, device, axes=1)
    return source.apply(source.given(taps, 0))


@functools.lru_cache(_KEPT_TAPS)
def _box_taps(height: int, width: int) -> Taps:
    return Taps.centred(box_weights(height, "box: size"), box_weights(width, "box: size"))


@functools.lru_cache(_KEPT_TAPS, typed=True)
def _gaussian_taps(down: float, across: float, truncate: float) -> Taps:
    column = gaussian_weights(down, truncate, "gaussian")
    return Taps.centred(column, column if across == down else gaussian_weights(across, truncate, "gaussian"))


@functools.lru_cache(_KEPT_TAPS, typed=True)
def _sharpening_taps(amount: float) -> Taps:
    return Taps((1, 1), sharpening_weights(amount, "sharpen: amount"), skips_zeros=True)


@functools.lru_cache(_KEPT_TAPS)
def _given_taps(name: str, axes: int, content: bytes, dtype: np.dtype, shape: Shape, shifts: Pair) -> Taps | None:
    """Those of `correlate`, `convolve` or `fir`, or None if the shifts take the anchor outside them."""
    given = checked(np.frombuffer(content, dtype).reshape(shape), axes, f"{name}: taps")
    height, width = given.shape
    if name == "fir":
        return Taps.of(given[:, ::-1], (0, width - 1), skips_zeros=False)
    down, across = height // 2 + shifts[0], width // 2 + shifts[1]
    if not (0 <= down < height and 0 <= across < width):
        return None
    if name == "convolve":
        return Taps.of(given[::-1, ::-1], (height - 1 - down, width - 1 - across))
    return Taps.of(given, (down, across))


class _Input:
    """One call's checked input: a signal (1 axis), an image (2) or either. A signal is an image of one row."""

    def __init__(
        self, name: str, data: Any, mode: str, cval: float, device: DeviceLike, axes: int | None = None
    ) -> None:
        what = f"{name}: {'signal' if axes == 1 else 'image'}"
        self._name, self._device = name, device
        self._is_lazy = lazy.is_lazy(data)
        if self._is_lazy:
            lazy.check_chunks(data, what)
            self._data = data.astype(data.dtype.newbyteorder("="))
        else:
            self._data, best = place(data, device, what)
            self._device = best if device is None else device
        shape, dtype = self._data.shape, self._data.dtype
        if (largest := LARGEST.get(dtype)) is None:
            raise ArgumentTypeError(
                f"{what}: expected uint8, uint16 or float32, got {dtype}; convert it with .astype()"
            )
        self.axes = axes or (1 if len(shape) == 1 else 2)
        channels = shape[self.axes :] or (1,)
        if len(shape) < self.axes or len(channels) > 1 or not 1 <= channels[0] <= 4:
            forms = "(N,) or (N, C)" if axes == 1 else "(H, W) or (H, W, C)"
            raise ArgumentError(f"{what}: expected shape {forms} with 1 to 4 channels, got {shape}")
        option(mode, MODES, f"{name}: mode")
        cval = number(cval, f"{name}: cval")
        if dtype.kind == "u" and not (0 <= cval <= largest and cval == int(cval)):
            raise ArgumentError(f"{name}: cval: expected a value that {dtype} can hold, got {cval}")
        if largest < abs(cval) < np.inf:
            raise ArgumentError(f"{name}: cval: expected a value that float32 can hold, got {cval}")
        self._border = Border(mode, float(cval))

    def given(self, taps: ArrayLike, origin: Any) -> Taps:
        """A caller's taps, which are known again by their content."""
        given = as_numpy(taps, what := f"{self._name}: taps")
        check_layout(given, self.axes, what)
        shifts = per_axis(origin, self.axes, 0, f"{self._name}: origin", whole=True)
        if found := _given_taps(self._name, self.axes, given.tobytes(), given.dtype, given.shape, shifts):
            return found
        raise ArgumentError(f"{self._name}: origin: {origin} is outside taps of shape {given.shape}")

    def apply(self, taps: Taps) -> Any:
        if not self._is_lazy:
            return _filter_array(self._name, taps, self._border, self.axes, self._device, self._data)
        run = functools.partial(
            _filter_array, self._name, taps, self._border, self.axes, lazy.device_names(self._device)
        )
        return self._by_chunks(run, taps.outline(self._data.dtype).halo[-self.axes :])

    def _by_chunks(self, run: Callable[[Any], Any], halos: list[int]) -> Any:
        """Each with its neighbours' edges. At the image's own edges the filter's border applies, as ever."""
        data = self._data
        depths = {axis: halo for axis, halo in enumerate(halos) if halo < data.shape[axis] and data.numblocks[axis] > 1}
        data = data.rechunk({axis: -1 for axis in range(data.ndim) if axis not in depths})
        ends = "periodic" if self._border.mode == "wrap" else "none"
        return data.map_overlap(run, depth=depths, boundary=ends, dtype=data.dtype, meta=data._meta, token=self._name)


def _filter_array(name: str, taps: Taps, border: Border, axes: int, device: DeviceLike, data: Any) -> Any:
    """A whole input or a chunk of one, as (H, W, C)."""
    data = data if isinstance(data, Array) else np.asarray(data)
    shape = (1, *data.shape[:axes], *(data.shape[axes:] or (1,)))[-3:]
    return filtered(name, taps, border, data, device, shape)
