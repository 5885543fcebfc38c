"""What the operators and methods of `Array` and `Device` call, through runtime/array_methods.py."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.arrays._creation import arange, full
from vkcompute.arrays._elementwise import Operand, apply, kind_of
from vkcompute.arrays._moves import gathered, scatter
from vkcompute.arrays._numbers import promoted
from vkcompute.arrays._reductions import axes_of, mean, reduction
from vkcompute.base import wording
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.primitives import matmul
from vkcompute.runtime import Array, Device, Varying
from vkcompute.runtime.array import Selection, dtype_of, strides_of
from vkcompute.runtime.internals import check_alive
from vkcompute.runtime.prepared import coincide, overlap
from vkcompute.runtime.varying import current

__all__ = [
    "arange",
    "astype",
    "binary",
    "full",
    "gathered",
    "in_place",
    "mean",
    "product",
    "product_in_place",
    "reduction",
    "scatter",
    "transpose",
    "unary",
]

BY_IDENTITY = "== and != compare arrays by identity; vkc.arrays.equal and not_equal compare their elements"
_USUAL = frozenset({Array, int, float})
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def unary(name: str, array: Array) -> Array:
    return apply(array.device, name, (array,))


def binary(name: str, left: Any, right: Any, out: Array | None = None) -> Array:
    """An operator, one of whose operands is an Array."""
    device = left.device if type(left) is Array else right.device
    if type(left) not in _USUAL or type(right) not in _USUAL:
        if name == "multiply" and isinstance(left, np.matrix):  # which leaves its product to whatever has __rmul__
            return np.dot(left, right)
        left, right = _operand(device, name, left), _operand(device, name, right)
        if left is NotImplemented or right is NotImplemented:
            return NotImplemented
    if name == "power" and type(right) is not Array:
        return _power(left, right, out)
    return apply(device, name, (left, right), None, out)


def in_place(name: str, target: Array, other: Any) -> Array:
    if type(other) is Array and overlap(target, other) and not coincide(target, other):
        other = other.copy()
    return binary(name, target, other, target)


def product(left: Array, right: Any) -> Array:
    """`left @ right`. A NumPy array is left to NumPy, as with the other operators."""
    return matmul(left, right) if isinstance(right, Array) else NotImplemented


def product_in_place(target: Array, other: Any) -> Array:
    if not isinstance(other, Array):
        return NotImplemented
    result = matmul(target, other)
    if result.shape != target.shape:
        raise ArgumentError(f"matmul: in place, a product of shape {result.shape} does not fit {target.shape}")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise ArgumentTypeError(f"matmul: in place, a product of {result.dtype} does not fit {target.dtype}")
    target[...] = result.astype(target.dtype, copy=False)
    return target


def _operand(device: Device, name: str, value: Any) -> Operand:
    """NumPy's arrays and scalars are left to NumPy, which downloads the other operand and gives a NumPy array."""
    if type(value) is Varying:
        return value if isinstance(current(value), _NUMBERS) else device.array(value)
    if type(value) is bool:
        wording.warn(f"{name}: an operand is the Python bool {value}. {BY_IDENTITY}", RuntimeWarning)
    is_ours = isinstance(value, Array | int | float) and not isinstance(value, np.generic)
    return value if is_ours else NotImplemented


def _power(base: Array, exponent: Operand, out: Array | None) -> Array:
    """To one number. As in NumPy, a square and a square root are computed as such."""
    if promoted([base.dtype, kind_of(exponent)]).kind != "f":
        exponent = exponent.then(_not_negative) if type(exponent) is Varying else _not_negative(exponent)
    elif base.dtype.kind == "f" and type(exponent) is not Varying and exponent in (2, 0.5):
        name, operands = ("multiply", (base, base)) if exponent == 2 else ("sqrt", (base,))
        return apply(base.device, name, operands, None, out)
    return apply(base.device, "power", (base, exponent), None, out)


def _not_negative(exponent: int) -> int:
    if exponent < 0:
        raise ArgumentError(f"power: integers cannot be raised to the negative power {exponent}; make either a float")
    return exponent


def astype(array: Array, dtype: DTypeLike, copy: bool) -> Array:
    wanted = dtype_of(dtype, "astype")
    if wanted != array.dtype:
        return apply(array.device, "astype", (array,), wanted)
    check_alive(array)
    return array.copy() if copy else array


def transpose(array: Array, given: tuple[Any, ...]) -> Array:
    """`given` are the method's arguments: nothing, None, a sequence of axes, or the axes one by one."""
    shape, order = array.shape, given[0] if len(given) == 1 else given or None
    axes = range(len(shape))[::-1] if order is None else axes_of(order, len(shape), "transpose")
    if len(axes) != len(shape):
        raise ArgumentError(f"transpose: expected an order of all {len(shape)} axes, got {order!r:.80}")
    strides = strides_of(shape, array.dtype.itemsize)
    return gathered(array, Selection(tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes)))
