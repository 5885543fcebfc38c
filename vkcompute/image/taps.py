"""The taps of a filter: checked, anchored, and split into a column and a row where they are an outer product."""

import functools
import math
import numbers
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime import as_numpy

MOST_TAPS = 16384  # in all; it bounds the work of one invocation
LONGEST = 4095  # of a box or a Gaussian, along an axis
_LARGEST_BOX = 256  # each way, for a column of uint8 to sum within 16 bits, and a box of uint16 within 32
_LEAST_TAP, MOST_GAIN = 2.0**-60, 2.0**30  # with ordinary values, no product or sum then leaves float32's range
_FEW = 100  # taps, which Python sums sooner than NumPy does
_NEGLIGIBLE = 2.0**-52  # SciPy takes a tap of up to this for zero
LARGEST = {np.dtype(np.uint8): 255, np.dtype(np.uint16): 65535, np.dtype(np.float32): float(np.finfo(np.float32).max)}
HIGHPASS = np.array([[0.25, -1, 0.25], [-1, 3, -1], [0.25, -1, 0.25]])


class Outline(NamedTuple):
    """All that a method may know of taps, on an image of some dtype, before it runs. So one plan serves many taps."""

    shape: tuple[int, int]
    anchor: tuple[int, int]
    is_split: bool  # into factors
    pass_count: int
    is_box: bool = False  # a mean that running sums of integers can take
    needs_softfloat: bool = False  # the image is of floats, and float32 sums would be wrong even for ordinary values
    least_spreading: float = 0.0  # on floats, NaN and infinity do not spread through a tap of less magnitude
    has_gaps: bool = False  # some tap is less than that
    deepest: float = math.inf  # float32 sum that keeps an integer result within one level

    @property
    def halo(self) -> list[int]:
        """The same on both sides, so that what a border reflects is in a piece too."""
        return [max(anchor, size - 1 - anchor) for anchor, size in zip(self.anchor, self.shape, strict=True)]


@dataclass(eq=False)
class Taps:
    """`dense`, or the outer product of the two `factors`, or both. The tap at `anchor` lies on the result's pixel.

    They are shared between calls, and never changed.
    """

    anchor: tuple[int, int]
    dense: np.ndarray | None = None
    factors: tuple[np.ndarray, np.ndarray] | None = None
    skips_zeros: bool = False  # for NaN and infinity: SciPy's n-D routines do, and its 1-D ones do not

    def __post_init__(self) -> None:
        self.shape = (len(self.factors[0]), len(self.factors[1])) if self.factors else self.whole().shape
        self._pass_count = 2 if self.dense is None and min(self.shape) > 1 else 1
        self._outlines: dict[np.dtype, Outline] = {}

    @staticmethod
    def of(taps: np.ndarray, anchor: tuple[int, int], skips_zeros: bool = True) -> "Taps":
        return Taps(anchor, taps, _factors(taps), skips_zeros)

    @staticmethod
    def centred(column: np.ndarray, row: np.ndarray) -> "Taps":
        return Taps((len(column) // 2, len(row) // 2), None, (column, row))

    def whole(self) -> np.ndarray:
        return np.outer(*self.factors) if self.factors and self.dense is None else np.asarray(self.dense)

    @property
    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors of taps that are split."""
        assert self.factors
        return self.factors

    def column(self) -> np.ndarray:
        return self.lines[0][:, None]

    def row(self) -> np.ndarray:
        return self.lines[1][None, :]

    @property
    def passes(self) -> list[np.ndarray]:
        """The 2D taps that SciPy would apply in turn: a box or a Gaussian is a column and then a row."""
        return [self.column(), self.row()] if self._pass_count == 2 else [self.whole()]

    @property
    def gain(self) -> float:
        """The larger of the sums of the positive and of the negative taps: the most that a partial sum can reach."""
        if not self.factors:
            magnitude, total = _sums(self.whole())
            return (magnitude + abs(total)) / 2
        column, row = self.factors
        down = _sums(column)
        across = down if row is column else _sums(row)
        return (down[0] * across[0] + abs(down[1] * across[1])) / 2

    def outline(self, dtype: np.dtype) -> Outline:
        if (known := self._outlines.get(dtype)) is None:
            known = self._outlines[dtype] = self._outline(dtype)
        return known

    def _outline(self, dtype: np.dtype) -> Outline:
        layout = self.shape, self.anchor, self.factors is not None, self._pass_count
        if dtype.kind == "u":
            is_box = max(self.shape) <= _LARGEST_BOX and self._is_mean()
            return Outline(*layout, is_box, deepest=self._deepest(LARGEST[dtype]))
        magnitudes = np.abs(np.concatenate(self.passes, axis=None))
        least, least_spreading = float(magnitudes.min()), self._least_spreading()
        has_tiny_taps = least < _LEAST_TAP and np.any(
            (magnitudes > 0) & (magnitudes >= least_spreading) & (magnitudes < _LEAST_TAP)
        )
        needs_softfloat = bool(dtype.itemsize > 4 or has_tiny_taps or self.gain > MOST_GAIN)
        return Outline(*layout, False, needs_softfloat, least_spreading, has_gaps=least < least_spreading)

    def _least_spreading(self) -> float:
        """SciPy gives 0 where all taps are negligible. Here such a tap must also be negligible beside the largest."""
        if not self.skips_zeros:
            return 0.0
        return math.nextafter(min(_NEGLIGIBLE, 2.0**-24 * float(np.abs(self.whole()).max())), math.inf)

    def _deepest(self, top: float) -> float:
        """A sum of this depth is off by under 0.9 of a level. It is infinite if that holds for any method's sums.

        An addition is off by at most 2⁻²⁴ of its result. On a flat image the errors can all have one sign, so they are
        added, not taken as random, over partial sums that grow to the largest possible. The products add two more.
        """
        error = self.gain * top * 2.0**-24
        beyond_any = 4 * self.shape[0] * self.shape[1] + 64
        return math.inf if (beyond_any / 2 + 2) * error < 0.9 else math.ceil(2 * (0.9 / error - 2)) - 1

    def _is_mean(self) -> bool:
        if not self.factors:
            return False
        column, row = self.factors
        if abs(column.item(0) * row.item(0) * len(column) * len(row) - 1) >= 1e-7:
            return False
        return all(part.min() == part.max() for part in self.factors)


def _sums(taps: np.ndarray) -> tuple[float, float]:
    """Of their magnitudes, and of themselves."""
    if taps.size > _FEW:
        return float(np.abs(taps).sum()), float(taps.sum())
    values = taps.ravel().tolist()
    return sum(map(abs, values)), sum(values)


def _factors(taps: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Taps are split if the product differs from them by no more than their rounding to float32 would."""
    magnitudes = np.abs(taps)
    i, j = divmod(int(magnitudes.argmax()), taps.shape[1])
    if not (largest := taps.item(i, j)):
        return None
    corner = taps.item(i - 1, j - 1)  # one tap gives most dense ones away
    if abs(taps.item(i - 1, j) * (taps.item(i, j - 1) / largest) - corner) > 1e-6 * abs(corner) + sys.float_info.min:
        return None
    row = taps[i] / magnitudes[i].sum()
    column = taps[:, j] / row[j]
    return (column, row) if (np.abs(column[:, None] * row - taps) <= 2.5e-7 * magnitudes).all() else None


def check_layout(given: np.ndarray, ndim: int, what: str) -> None:
    """Of a caller's taps for a signal (1 axis) or an image (2)."""
    if given.dtype.kind not in "biuf":
        raise ArgumentTypeError(f"{what}: expected real numbers, got dtype {given.dtype}")
    if given.ndim != ndim or not given.size:
        hint = "; write taps[None, :] to filter along rows, or taps[:, None] down columns" * (given.ndim == 1 < ndim)
        axes = "one axis, for a signal" if ndim == 1 else "two axes, for an image"
        raise ArgumentError(f"{what}: expected {axes}, and at least one tap; got shape {given.shape}{hint}")
    if given.size > MOST_TAPS:
        raise ArgumentError(f"{what}: expected at most {MOST_TAPS:,} taps, such as 128×128; got shape {given.shape}")


def checked(taps: Any, ndim: int, what: str) -> np.ndarray:
    """A copy of a caller's taps, as float64 with two axes."""
    check_layout(given := as_numpy(taps, what), ndim, what)
    given = given.astype(np.float64).reshape(-1, given.shape[-1])
    if not np.abs(given).max() <= LARGEST[np.dtype(np.float32)]:
        raise ArgumentError(f"{what}: expected finite numbers that float32 can hold, got NaN or one too large")
    return given


def number(value: Any, what: str, whole: bool = False) -> Any:
    if (type(value) is float and not whole) or (type(value) is int and abs(value) <= sys.float_info.max):
        return value
    value = value.item() if isinstance(value, np.ndarray | np.generic) and not value.shape else value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral if whole else numbers.Real):
        raise ArgumentTypeError(f"{what}: expected {'an int' if whole else 'a number'}, got {value!r:.80}")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ArgumentError(f"{what}: expected a number that float64 can hold, got a larger one")
    return value


def per_axis(value: Any, ndim: int, neutral: int, what: str, whole: bool = False) -> tuple[Any, Any]:
    """One number, or one for each axis, as (down, across). A signal runs across, and gets `neutral` down."""
    if type(value) is int or type(value) is float:
        number(value, what, whole)
        return value if ndim == 2 else neutral, value
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * ndim
    if len(values) != ndim:
        raise ArgumentError(f"{what}: expected one number{' or two' * (ndim == 2)}, got {value!r:.80}")
    values = [neutral, *(number(item, what, whole) for item in values)]
    return values[-2], values[-1]


def box_weights(size: int, what: str) -> np.ndarray:
    if not 1 <= size <= LONGEST:
        raise ArgumentError(f"{what}: expected 1 to {LONGEST}, got {size}")
    return np.full(size, 1 / size)


def gaussian_weights(sigma: float, truncate: float, what: str) -> np.ndarray:
    """A sampled Gaussian that sums to 1, cut off as in SciPy."""
    if not (sigma >= 0 and truncate >= 0 and sigma * truncate + 0.5 < LONGEST // 2 + 1):
        raise ArgumentError(
            f"{what}: expected sigma and truncate from 0 up, with a product of at most {LONGEST // 2}; "
            f"got {sigma} and {truncate}"
        )
    radius = int(sigma * truncate + 0.5) if sigma > 1e-15 else 0
    weights = np.exp(_squares(radius) * (-0.5 / sigma / sigma)) if radius else np.ones(1)
    return weights / np.add.reduce(weights)


@functools.lru_cache(maxsize=16)
def _squares(radius: int) -> np.ndarray:
    return np.arange(-radius, radius + 1, dtype=np.float64) ** 2


def sharpening_weights(amount: float, what: str) -> np.ndarray:
    if not abs(number(amount, what)) < 1e30:
        raise ArgumentError(f"{what}: expected a finite number of less than 1e30 in magnitude, got {amount}")
    taps = HIGHPASS * float(amount)
    taps[1, 1] += 1
    return taps
