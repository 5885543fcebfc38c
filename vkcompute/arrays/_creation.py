"""New arrays that a kernel fills."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.arrays._elementwise import apply, kind_of
from vkcompute.arrays._moves import spread
from vkcompute.arrays._numbers import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    check_arithmetic,
    check_known,
    constant_bytes,
    is_known,
    promoted,
)
from vkcompute.arrays._strides import MOST_ELEMENTS, most_bytes
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime import Array, Device, as_numpy
from vkcompute.runtime.array import Shape, dtype_of, shape_of
from vkcompute.runtime.prepared import new_array
from vkcompute.runtime.varying import current

_WHOLE, _FRACTIONAL = (int, np.integer, np.bool_), (float, np.floating)
_ALIGNED = 256  # elements


def full(device: Device, shape: Shape, value: Any, dtype: DTypeLike | None, what: str) -> Array:
    sizes, wanted = shape_of(shape, what), None if dtype is None else dtype_of(dtype, what)
    if wanted is not None:
        sizes, wanted = sizes + wanted.shape, wanted.base
    if isinstance(number := current(value), _WHOLE + _FRACTIONAL):
        wanted = promoted([kind_of(number)]) if wanted is None else wanted
        if is_known(wanted):
            constant_bytes(number, wanted, what)  # which refuses a number that does not fit
            return apply(device, "full", (value,), out=new_array(device, sizes, wanted))
    pattern = _pattern(device, value, wanted, what)
    if pattern.ndim > len(sizes) or any(
        a not in (1, b) for a, b in zip(pattern.shape[::-1], sizes[::-1], strict=False)
    ):
        raise ArgumentError(f"{what}: a value of shape {pattern.shape} does not broadcast to {sizes}")
    return spread(pattern, sizes)


def _pattern(device: Device, value: Any, dtype: np.dtype | None, what: str) -> Array:
    """A value that is an array, or of a dtype that the shaders do not know, on the device."""
    if not isinstance(value, Array) and current(value) is value:
        host = as_numpy(value, what)
        try:
            return device.array(host if dtype is None else np.array(value, dtype))
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"{what}: {dtype} cannot hold {value!r:.80} ({error})") from None
    array = device.array(value)
    return array if dtype is None else array.astype(dtype, copy=False)


def arange(device: Device, start: Any, stop: Any, step: Any, dtype: DTypeLike | None) -> Array:
    """As NumPy does, it rounds the first two numbers to the dtype, and goes on in steps of their difference."""
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = map(_plain_number, given)
    if step == 0:
        raise ArgumentError("arange: step: expected a number other than 0")
    are_whole = all(isinstance(each, int) for each in (start, stop, step))
    wanted = dtype_of(dtype, "arange") if dtype is not None else INT64 if are_whole else FLOAT64
    check_known(wanted, "arange")
    if wanted.kind == "b":
        raise ArgumentTypeError("arange: dtype: expected integers or floats, got bool")
    steps = -((start - stop) // step) if are_whole else (stop - start) / step
    if steps >= 2**63:
        raise ArgumentError(f"arange: from {start} to {stop} in steps of {step} are too many numbers")
    count = math.ceil(steps) if steps > 0 else 0

    working = FLOAT32 if wanted == FLOAT16 else wanted
    if wanted.kind == "f":
        with np.errstate(all="ignore"):
            first, second = np.array([start, start + step], FLOAT64).astype(wanted).astype(working)
            difference = second - first
    else:
        whole_step = int(start + step) - int(start)
        for end in (int(start), int(start) + (count - 1) * whole_step) if count else ():
            constant_bytes(end, wanted, "arange")  # which refuses a number that does not fit
        first, difference = np.array([int(start) % 2**64, whole_step % 2**64], np.uint64).astype(wanted)
    if first != 0 or difference != 1:
        check_arithmetic(device, working, "arange")

    result = device.empty(count, working)
    most = min(most_bytes(device) // working.itemsize, MOST_ELEMENTS) // _ALIGNED * _ALIGNED
    for at in range(0, count, most):
        apply(device, "arange", (at,), out=result[at : at + most])
    if difference != 1:
        apply(device, "multiply", (result, difference), out=result)
    if first != 0:
        apply(device, "add", (result, first), out=result)
    return result.astype(wanted, copy=False)


def _plain_number(value: Any) -> Any:
    if isinstance(value, _WHOLE):
        return int(value)
    if not isinstance(value, _FRACTIONAL):
        raise ArgumentTypeError(f"arange: expected ints or floats, got {type(value).__name__}")
    if not math.isfinite(value):
        raise ArgumentError(f"arange: expected finite numbers, got {value}")
    return float(value)
