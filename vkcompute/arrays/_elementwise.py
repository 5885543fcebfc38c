"""Applying an elementwise function to arrays and numbers, with broadcasting."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkcompute.arrays._formulas import COMPARISONS, formula_of
from vkcompute.arrays._map import MOST_AXES, buffer_sources, mapping
from vkcompute.arrays._moves import spread
from vkcompute.arrays._numbers import BOOL, Kind, OutOfRangeError, check_arithmetic, constant_bytes
from vkcompute.arrays._strides import Walk, broadcast, cut_of, merged, recipes_of, straight
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime import Array, Device, Varying
from vkcompute.runtime.internals import check_alive
from vkcompute.runtime.prepared import Layout, PreparedLaunch, layout_of, new_array
from vkcompute.runtime.varying import current, derived

Operand = Any  # an Array; or a number, which may be Python's or NumPy's, or in a Varying
_NO_CONSTANT = bytes(8)
_CASTS = ("astype", "full", "arange")  # whose result may have any dtype


def kind_of(operand: Operand) -> Kind:
    operand = current(operand)
    if isinstance(operand, Array | np.generic):
        return operand.dtype
    return BOOL if isinstance(operand, bool) else int if isinstance(operand, int) else float


def apply(
    device: Device, name: str, operands: Sequence[Operand], dtype: np.dtype | None = None, out: Array | None = None
) -> Array:
    """The function that NumPy calls `name`, with a result of NumPy's dtype or of `dtype`.

    The result goes into `out` if that is given. Each operand then lies just where `out` does, or apart from it.
    """
    key: list[object] = [name, None if dtype is None else dtype.str, None if out is None else layout_of(out)]
    for operand in operands:
        if type(operand) is not Array:
            key.append(type(current(operand)))
        elif operand.device is device:
            key.append(layout_of(operand))
        else:
            raise ArgumentError(f"{name}: expected arrays on one device, got {device.id} and {_other(device, operand)}")
    recipes = recipes_of(device)
    if (recipe := recipes.get(hashable := tuple(key))) is None:
        recipe = recipes[hashable] = _Recipe(device, name, operands, dtype, out)
    try:
        constants = recipe.constants(operands)
    except OutOfRangeError:
        are_ints = [isinstance(each, int) for each in operands]
        if name not in COMPARISONS or sum(are_ints) != 1:
            raise
        # A Python int that no element could equal compares with all of them as an infinity does.
        far, at = list(operands), are_ints.index(True)
        far[at] = np.float32(math.inf if far[at] > 0 else -math.inf)
        return apply(device, name, far, dtype, out)
    result = new_array(device, recipe.shape, recipe.formula.result) if out is None else out
    if recipe.launch:
        arrays = (*operands, result)
        recipe.launch([arrays[at] for at in recipe.sources], constants)
    else:
        _apply_in_steps(device, name, operands, result)
    return result


def _other(device: Device, array: Array) -> str:
    return f"another opening of {device.id}" if array.device.id == device.id else array.device.id


class _Recipe:
    """All of a call that does not depend on values or addresses. `launch` is None if one launch cannot do it."""

    def __init__(
        self, device: Device, name: str, operands: Sequence[Operand], dtype: np.dtype | None, out: Array | None
    ) -> None:
        self._name = name
        kinds = list(map(kind_of, operands))
        self.formula = formula = formula_of(name, kinds, dtype if out is None else out.dtype)
        if out is not None and name not in _CASTS:
            natural = formula_of(name, kinds).result
            if not np.can_cast(natural, out.dtype, "same_kind"):
                raise ArgumentTypeError(f"{name}: a result of dtype {natural} cannot go into an array of {out.dtype}")
        if formula.computes_floats:
            check_arithmetic(device, formula.working, name)
        layouts = [layout_of(each) if type(each) is Array else None for each in operands]
        self.shape = _common_shape(name, [each.shape for each in layouts if each], None if out is None else out.shape)
        self._has_constants = None in layouts
        self.launch: PreparedLaunch | None = None
        self.sources: list[int] = []

        walks = [_walk(each, self.shape) for each in layouts if each]
        walks.append(straight(self.shape, formula.result.itemsize, 0 if out is None else layout_of(out).skew))
        shape, walks = merged(self.shape, walks)
        is_aligned = not walks[-1].skew and not any(walk.skew % walk.itemsize for walk in walks)
        if 0 not in shape and is_aligned and len(shape) <= MOST_AXES and all(w.fits(device, shape) for w in walks):
            in_turn = iter(walks)
            by_operand = [each and next(in_turn) for each in layouts]
            self.launch = mapping.unplanned(device, formula, shape, by_operand)
            self.sources = buffer_sources(by_operand)

    def constants(self, operands: Sequence[Operand]) -> bytes | Varying:
        """The leading push constants."""
        if not self._has_constants:
            return b""
        numbers = [None if type(each) is Array else each for each in operands]
        if Varying in map(type, numbers):
            return derived(functools.partial(_packed, self._name, self.formula.operands), *numbers)
        return _packed(self._name, self.formula.operands, *numbers)


def _packed(name: str, dtypes: Sequence[np.dtype], *numbers: object) -> bytes:
    packed = b""
    for number, dtype in zip(numbers, dtypes, strict=True):
        packed += _NO_CONSTANT if number is None else constant_bytes(number, dtype, name)
    return packed


def _common_shape(name: str, shapes: list[tuple[int, ...]], of_out: tuple[int, ...] | None) -> tuple[int, ...]:
    try:
        shape = np.broadcast_shapes(*shapes, of_out or ())
    except ValueError:
        raise ArgumentError(f"{name}: the shapes {' and '.join(map(str, shapes))} do not broadcast together") from None
    if of_out is not None and shape != of_out:
        raise ArgumentError(f"{name}: a result of shape {shape} cannot go into an array of shape {of_out}")
    return shape


def _walk(layout: Layout, shape: tuple[int, ...]) -> Walk:
    itemsize = layout.dtype.itemsize
    return Walk(broadcast(layout.shape, shape, itemsize).strides, 0, itemsize, layout.skew)


def _apply_in_steps(device: Device, name: str, operands: Sequence[Operand], out: Array) -> None:
    """Take away one reason why a single launch cannot do it, and apply the function again."""
    arrays = [each for each in operands if type(each) is Array]
    for array in (*arrays, out):
        check_alive(array)
    if not out.size:
        return
    if not straight(out.shape, max(each.dtype.itemsize for each in (*arrays, out))).fits(device, out.shape):
        axis = next(axis for axis, size in enumerate(out.shape) if size > 1) - out.ndim
        cut = cut_of(out.shape[axis])
        for rows in (slice(cut), slice(cut, None)):
            apply(device, name, [_rows_of(each, axis, rows) for each in operands], out=_rows_of(out, axis, rows))
    elif layout_of(out).skew:
        out[...] = apply(device, name, operands, out=new_array(device, out.shape, out.dtype))
    else:  # there are too many axes, or an operand's elements are not aligned
        plain = [spread(each, out.shape) if type(each) is Array else each for each in operands]
        apply(device, name, plain, out=out)


def _rows_of(operand: Operand, axis: int, rows: slice) -> Operand:
    """A view of a part of an axis, which is counted from the end. Those before it have the size 1."""
    if type(operand) is not Array or operand.ndim < -axis or operand.shape[axis] == 1:
        return operand
    return operand[(..., rows, *[slice(None)] * (-axis - 1))]
