"""For each elementwise function: the dtypes that it works in and gives, and the shader that does it."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vkcompute.arrays._numbers import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, OPERATIONS, Kind, check_known, promoted
from vkcompute.errors import ArgumentTypeError

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
_TESTS = COMPARISONS | {"isnan", "isinf", "isfinite"}
_ON_BITS = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"})
_NEED_FLOATS = frozenset({"sqrt", "rint", "exp", "log", "log2", "tanh", "sin", "cos", "tan", "arctan2"})
_BOOLS_AS_INT8 = frozenset({"floor_divide", "remainder", "power", "left_shift", "right_shift"})
_NOT_FOR_BOOLS = {"subtract": "; use ^", "negative": "; use ~", "positive": "", "sign": ""}  # with a remedy

# Where the shaders' operation has another name: always, on bools, and on bools and integers.
_RENAMED = {"astype": "copy", "full": "copy", "positive": "copy", "sign": "signum", "arange": "index"}
_ON_BOOLS = {"add": "bitwise_or", "multiply": "bitwise_and"}
_ON_WHOLE_NUMBERS = {"floor": "copy", "ceil": "copy", "trunc": "copy"}


class Formula(NamedTuple):
    """What map.comp does to one element."""

    operation: int
    operands: tuple[np.dtype, ...]  # as they are stored
    working: np.dtype  # which the operands are converted to
    result: np.dtype

    @property
    def computes_floats(self) -> bool:
        """Whether it needs more than the bits of its floats."""
        return self.working.kind == "f" and self.operation >= OPERATIONS.ADD

    @property
    def shader(self) -> str:
        if not self.computes_floats:
            return "arrays/map"
        is_function = self.operation >= OPERATIONS.EXP or self.operation == OPERATIONS.POWER
        return f"arrays/map_{'functions' if is_function else 'arithmetic'}{8 * self.working.itemsize}"


def copying(dtype: np.dtype) -> Formula:
    return Formula(OPERATIONS.COPY, (dtype,), dtype, dtype)


def formula_of(name: str, kinds: Sequence[Kind], dtype: np.dtype | None = None) -> Formula:
    """For a function by NumPy's name. `dtype` is that of the result, if it is not to be NumPy's."""
    for kind in (*kinds, dtype):
        if isinstance(kind, np.dtype):
            check_known(kind, name)
    common = dtype if name == "full" and dtype is not None else _common_dtype(name, kinds)
    renamed = _RENAMED | (_ON_WHOLE_NUMBERS if common.kind != "f" else {}) | (_ON_BOOLS if common == BOOL else {})
    formula = Formula(
        operation=getattr(OPERATIONS, renamed.get(name, name).upper()),
        operands=tuple(kind if isinstance(kind, np.dtype) else common for kind in kinds),
        working=common,
        result=dtype if dtype is not None else BOOL if name in _TESTS else common,
    )
    return formula._replace(working=FLOAT32) if formula.computes_floats and common == FLOAT16 else formula


def _common_dtype(name: str, kinds: Sequence[Kind]) -> np.dtype:
    """The one in which NumPy would work."""
    common = promoted(kinds[1:] if name == "where" else kinds)
    dtypes = [kind for kind in kinds if isinstance(kind, np.dtype)]
    has_python_number = len(dtypes) < len(kinds)
    if name in COMPARISONS and not has_python_number and all(each.kind in "iu" for each in dtypes):
        return INT64 if common.kind == "f" else common  # int64 and uint64, which the shader compares exactly
    if name == "divide" and common.kind != "f":
        return FLOAT64
    if name in _NEED_FLOATS:  # the least float that holds each operand
        return functools.reduce(np.promote_types, [common] if has_python_number else dtypes, FLOAT16)
    if name in _ON_BITS and common.kind == "f":
        given = " and ".join(str(kind) if isinstance(kind, np.dtype) else f"a Python {kind.__name__}" for kind in kinds)
        raise ArgumentTypeError(f"{name}: expected bools, or integers that one dtype holds, got {given}")
    if common == BOOL and name in _NOT_FOR_BOOLS:
        raise ArgumentTypeError(f"{name}: expected numbers, got bools{_NOT_FOR_BOOLS[name]}")
    return np.dtype(np.int8) if common == BOOL and name in _BOOLS_AS_INT8 else common
