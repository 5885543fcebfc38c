"""Points on a device, with the precision that they came in."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations import ChosenForm, largest_binding, operation
from vkcompute.primitives.scale import LARGEST_FLOAT
from vkcompute.primitives.tree import corners_of
from vkcompute.runtime import Array, Device
from vkcompute.toolchain.shader import glsl_numbers

_SAMPLE = 1000  # points, from which a centre is taken
FAINTEST = 1e-30  # of a size, under which float32 runs out of exponents before it runs out of digits
_NO_EXPONENT = glsl_numbers("mesh/scale.glsl").NO_EXPONENT  # of 0


def check_rows(rows: np.ndarray | Array, what: str) -> None:
    if rows.ndim != 2 or rows.shape[1] != 3:
        raise ArgumentError(f"{what}: expected shape (N, 3), got {rows.shape}")
    if rows.dtype != np.float32 if isinstance(rows, Array) else rows.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{what}: expected real numbers, on a device as float32, got {rows.dtype}")


def is_wide(points: np.ndarray | Array) -> bool:
    """Whether float32 may not hold them."""
    return np.result_type(points.dtype, np.float32) != np.float32


def middle_of(points: np.ndarray) -> np.ndarray:
    """A place among the finite points that outliers do not move."""
    sample = points[:: len(points) // _SAMPLE + 1]
    finite = sample[np.isfinite(sample).all(axis=1)]
    finite = finite if len(finite) else points[np.isfinite(points).all(axis=1)]
    return 2 * np.median(finite / np.float64(2), axis=0) if len(finite) else np.zeros(3)


def finite_box(points: np.ndarray) -> np.ndarray:
    """The low and high corners of the finite points in float64, or zeros if there are none."""
    finite = points[np.isfinite(points).all(axis=1)]
    return np.array([finite.min(axis=0), finite.max(axis=0)], np.float64) if len(finite) else np.zeros((2, 3))


def shift(by: np.ndarray, scale: float | np.ndarray = 1.0) -> np.ndarray:
    """The matrix that moves, and then scales."""
    return np.vstack([np.column_stack([np.eye(3), by]) * np.reshape(scale, (-1, 1)), [0, 0, 0, 1]])


def in_pieces(*arrays: Array) -> Iterator[list[Array]]:
    """Views of the same rows of some arrays, as many as can be bound at once."""
    row_bytes = max(array.nbytes for array in arrays) // max(len(arrays[0]), 1)
    step = largest_binding(arrays[0].device) // max(row_bytes, 1) // 256 * 256
    for start in range(0, len(arrays[0]), step):
        yield [array[start : start + step] for array in arrays]


@operation("mesh/map_rows")
def map_rows(form: ChosenForm, /, shader: str, rows: Array, **constants: Any) -> Array:
    """For a shader that makes a row of the same kind from each row. Matrices seldom recur, so those go unplanned."""
    result = form.device.empty(rows.shape, rows.dtype)
    for source, target in in_pieces(rows, result):
        form.kernel(shader)(len(source), source, target, count=len(source), **constants)
    return result


@operation("mesh/bounds")
def measure_box(form: ChosenForm, points: Array) -> Array:
    """The finite points' corners, which `corners_of` reads, and then the count of the others."""
    found, steps = form.device.zeros(7, np.uint32), glsl_numbers("mesh/bounds.comp").STEPS
    for (part,) in in_pieces(points):
        form.kernel()(ceil_div(len(part), steps), part, found, count=len(part))
    return found


class Points(NamedTuple):
    """`centre + offsets` are the points."""

    offsets: Array
    centre: np.ndarray = np.zeros(3)
    is_in_range: bool = True  # or else some offsets were too large or too small for float32

    @classmethod
    def of(cls, data: np.ndarray | Array, device: Device) -> "Points":
        """Offsets beyond float32's range become its largest or smallest numbers, and stay finite."""
        if isinstance(data, Array):
            return cls(data)
        if not is_wide(data):
            return cls(device.array(data.astype(np.float32, copy=False)))
        centre = middle_of(data)
        try:
            with np.errstate(over="raise", under="raise"):
                return cls(device.array((data - centre).astype(np.float32)), centre)
        except FloatingPointError:
            with np.errstate(over="ignore", under="ignore"):
                clipped = (data - centre).clip(-LARGEST_FLOAT, LARGEST_FLOAT)
                offsets = np.where(np.isfinite(data), clipped, data).astype(np.float32)
            return cls(device.array(offsets), centre, is_in_range=False)

    @classmethod
    def scaled(cls, data: np.ndarray | Array, device: Device, what: str) -> tuple["Points", float]:
        """Points whose offsets float32 holds, and the offsets' unit: 1 if it can be, or else a power of two."""
        points = cls.of(data, device)
        if points.is_in_range:
            return points, 1.0
        host = np.asarray(data)
        halves = np.abs(host[np.isfinite(host).all(axis=1)] / 2 - points.centre / 2).max(axis=1)
        if not halves.any():
            return points, 1.0
        usual, greatest = np.quantile(halves[halves > 0], [0.5, 1], method="lower").tolist()
        unit = math.ldexp(1, max(math.frexp(greatest)[1] - 120, -1022))
        if usual / unit < FAINTEST:
            raise ArgumentError(
                f"{what}: most lie within {2 * usual:.3g} of their middle and some are {2 * greatest:.3g} from it, "
                "which is more than float32 can span; leave the far ones out"
            )
        with np.errstate(over="ignore", under="ignore"):
            offsets = ((host / 2 - points.centre / 2) / (unit / 2)).astype(np.float32)
        return cls(device.array(offsets), points.centre), unit

    def box(self) -> tuple[np.ndarray, int]:
        """The low and high corners of the finite points, and how many are not finite. This waits for the device."""
        words = measure_box(self.offsets).numpy()
        return self.centre + corners_of(words), int(words[-1])

    def moved(self, matrix: np.ndarray, near: np.ndarray) -> Array:
        """The points times a matrix. The arithmetic is exact to float32's precision of their distance from `near`."""
        anchor = (near - self.centre).clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32)
        whole = matrix @ shift(self.centre + anchor)
        sizes = np.column_stack([np.abs(whole[:, :3]).max(axis=1), np.abs(whole[:, 3])])
        exponents = np.where(sizes > 0, np.frexp(sizes)[1] - 1, _NO_EXPONENT)
        constants = {"factor_exponents": exponents[:, 0], "shift_exponents": exponents[:, 1], "anchor": anchor}
        mantissas = np.ldexp(whole, -exponents[:, [0, 0, 0, 1]])
        return map_rows.unplanned(self.offsets.device, "mesh/transform", self.offsets, matrix=mantissas, **constants)
