"""The public filters. Each checks its input as an `_Input`, works out its taps, and applies them.

An image is (H, W) or (H, W, C) with 1 to 4 channels, and a signal is (N,), of uint8, uint16 or float32. The result has
the input's shape and dtype, integers being rounded and saturated. `mode` and `cval` say what lies past the edges, as in
`scipy.ndimage`. A Dask array gives a Dask array.
"""

import functools
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import option
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.image import _taps
from vkcompute.image._launch import MODES, Border
from vkcompute.image._run import Filter
from vkcompute.image._taps import Taps
from vkcompute.operations.placement import place
from vkcompute.runtime.array import Array
from vkcompute.runtime.registry import DeviceLike
from vkcompute.scaling import lazy

Image = TypeVar("Image", np.ndarray, Array)
Mode = Literal["reflect", "constant", "nearest", "mirror", "wrap"]

_DTYPES = (np.uint8, np.uint16, np.float32)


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
    checked = _Input("correlate", image, mode, cval, device)
    return checked.apply(_taps.from_array(*checked.anchored(taps, origin)))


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
    checked = _Input("convolve", image, mode, cval, device)
    given, (down, across) = checked.anchored(taps, origin)
    return checked.apply(_taps.from_array(given[::-1, ::-1], (len(given) - 1 - down, given.shape[1] - 1 - across)))


def box(
    image: Image, size: int | tuple[int, int], mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The mean over a box of `size`, or (height, width), pixels."""
    checked = _Input("box", image, mode, cval, device)
    sizes = _taps.per_axis(size, checked.axes, 1, "box: size", whole=True)
    return checked.apply(_taps.centred(*(_taps.mean(size, "box: size") for size in sizes)))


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
    checked = _Input("gaussian", image, mode, cval, device)
    sigmas = _taps.per_axis(sigma, checked.axes, 0, "gaussian: sigma")
    truncate = _taps.number(truncate, "gaussian: truncate")
    return checked.apply(_taps.centred(*(_taps.bell(sigma, truncate, "gaussian") for sigma in sigmas)))


def highpass(image: Image, mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None) -> Image:
    """Correlate with [[¼, −1, ¼], [−1, 3, −1], [¼, −1, ¼]]. In an integer image, negative results become 0."""
    return _Input("highpass", image, mode, cval, device, signals=False).apply(Taps((1, 1), _taps.HIGHPASS))


def sharpen(
    image: Image, amount: float = 1.0, mode: Mode = "reflect", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The image plus `amount` times its `highpass`, negative parts included."""
    checked = _Input("sharpen", image, mode, cval, device, signals=False)
    return checked.apply(Taps((1, 1), _taps.sharpening(amount, "sharpen: amount"), skips_zeros=True))


def fir(
    signal: Image, taps: ArrayLike, mode: Mode = "constant", cval: float = 0, *, device: DeviceLike = None
) -> Image:
    """The causal filter y[n] = Σ taps[k] · x[n − k] on a signal (N,) or (N, C), as `scipy.signal.lfilter(taps, 1, x)`.

    As there, NaN spreads through a tap of zero too.
    For a filter centred on each sample, give the signal to `correlate` or `convolve`.
    """
    checked = _Input("fir", signal, mode, cval, device, images=False)
    given = _taps.checked(taps, 1, "fir: taps")
    return checked.apply(_taps.from_array(given[:, ::-1], (0, given.size - 1), skips_zeros=False))


class _Input:
    """One call's checked input. A signal is treated as an image of one row."""

    def __init__(
        self,
        name: str,
        data: Any,
        mode: str,
        cval: float,
        device: DeviceLike,
        signals: bool = True,
        images: bool = True,
    ) -> None:
        what = f"{name}: {'image' if images else 'signal'}"
        self._name = name
        self._given, self._device = device, None
        if lazy.is_lazy(data):
            lazy.check_chunks(data, what)
            self._data = data.astype(data.dtype.newbyteorder("="))
        else:
            self._data, self._device = place(data, device, what)
        shape, dtype = self._data.shape, self._data.dtype
        if dtype not in _DTYPES:
            raise ArgumentTypeError(
                f"{what}: expected uint8, uint16 or float32, got {dtype}; convert it with .astype()"
            )
        self.axes = 2 if images and not (signals and len(shape) == 1) else 1
        channels = shape[self.axes :] or (1,)
        if len(shape) < self.axes or len(channels) > 1 or not 1 <= channels[0] <= 4:
            forms = "(H, W) or (H, W, C)" if images else "(N,) or (N, C)"
            raise ArgumentError(f"{what}: expected shape {forms} with 1 to 4 channels, got {shape}")
        self._shape = (1, *shape[: self.axes], *channels)[-3:]
        option(mode, MODES, f"{name}: mode")
        cval = _taps.number(cval, f"{name}: cval")
        if dtype.kind == "u" and not (0 <= cval <= np.iinfo(dtype).max and cval == int(cval)):
            raise ArgumentError(f"{name}: cval: expected a value that {dtype} can hold, got {cval}")
        if float(np.finfo(np.float32).max) < abs(cval) < np.inf:
            raise ArgumentError(f"{name}: cval: expected a value that float32 can hold, got {cval}")
        self._border = Border(mode, cval)

    def anchored(self, taps: ArrayLike, origin: Any) -> tuple[np.ndarray, tuple[int, int]]:
        given = _taps.checked(taps, self.axes, f"{self._name}: taps")
        shifts = _taps.per_axis(origin, self.axes, 0, f"{self._name}: origin", whole=True)
        down, across = (size // 2 + shift for size, shift in zip(given.shape, shifts, strict=True))
        if not (0 <= down < given.shape[0] and 0 <= across < given.shape[1]):
            raise ArgumentError(f"{self._name}: origin: {origin} is outside taps of shape {np.shape(taps)}")
        return given, (down, across)

    def apply(self, taps: Taps) -> Any:
        if self._device is None:
            return _lazily(
                self._data, self.axes, Filter(self._name, taps, self._border), lazy.device_names(self._given)
            )
        run, data = Filter(self._name, taps, self._border), self._data.reshape(self._shape)
        return (run.on_device(data) if isinstance(data, Array) else run(data, self._given)).reshape(self._data.shape)


def _lazily(data: Any, axes: int, run: Filter, device: DeviceLike) -> Any:
    """Each chunk with its neighbours' edges. At the image's own edges the filter's border applies, as ever."""
    halos = dict(enumerate(run.halo[-axes:]))
    depths = {axis: halo for axis, halo in halos.items() if halo < data.shape[axis] and data.numblocks[axis] > 1}
    data = data.rechunk({axis: -1 for axis in range(data.ndim) if axis not in depths})
    boundary = "periodic" if run.border.mode == "wrap" else "none"
    chunk = functools.partial(_filter_chunk, run, axes, device)
    return data.map_overlap(chunk, depth=depths, boundary=boundary, dtype=data.dtype, meta=data._meta, token=run.name)


def _filter_chunk(run: Filter, axes: int, device: DeviceLike, chunk: np.ndarray) -> np.ndarray:
    shape = (1, *chunk.shape[:axes], *(chunk.shape[axes:] or (1,)))[-3:]
    return run(np.asarray(chunk).reshape(shape), device).reshape(chunk.shape)
