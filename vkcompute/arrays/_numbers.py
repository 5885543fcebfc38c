"""The dtypes that the shaders know, NumPy 2's rules for mixing them, and numbers as push constants."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from vkcompute.operations import Form
from vkcompute.runtime import Device
from vkcompute.toolchain.shader import glsl_numbers

# An operand's dtype, or `int` or `float` for a Python number, which takes the dtype of the others if it can.
Kind = np.dtype | type

BOOL, INT64, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int64", "float16", "float32", "float64"))
OPERATIONS = glsl_numbers("arrays/operations.glsl")

_ELEMENTS = glsl_numbers("arrays/elements.glsl")
_KIND_CODES = {"u": _ELEMENTS.UNSIGNED, "i": _ELEMENTS.SIGNED, "f": _ELEMENTS.FLOATING, "b": _ELEMENTS.BOOL}
_CONSTANTS = {np.dtype(letter): struct.Struct(f"<{letter}{8 - struct.calcsize(letter)}x") for letter in "?bBhHiIqQefd"}
_WITH_FLOAT64 = Form("float64", needs={"float64"})


class OutOfRangeError(ArgumentError):
    """A number does not fit the dtype of the arrays beside it."""


def is_known(dtype: np.dtype) -> bool:
    return dtype in _CONSTANTS


def check_known(dtype: np.dtype, what: str) -> None:
    if not is_known(dtype):
        raise ArgumentTypeError(
            f"{what}: expected bools, integers or floats of up to 64 bits in this machine's byte order, got {dtype}"
        )


def check_arithmetic(device: Device, dtype: np.dtype, what: str) -> None:
    """Of all dtypes, only float64 needs something of the device, and only to be computed with."""
    if dtype == FLOAT64 and not _WITH_FLOAT64.can_run_on(device):
        raise UnsupportedError(
            f"{what}: by NumPy's rules this computes in float64, which {device.id} ({device.name}) lacks; "
            'ask for float32, as with .astype("float32")'
        )


def type_code(dtype: np.dtype) -> int:
    """As elements.glsl has it."""
    return _KIND_CODES[dtype.kind] + dtype.itemsize.bit_length() - 1


def unsigned(nbytes: int) -> np.dtype:
    return np.dtype(f"u{nbytes}")


def promoted(kinds: Sequence[Kind]) -> np.dtype:
    """The dtype that operands have in common. It does not depend on their values, as it did before NumPy 2."""
    common = np.result_type(BOOL, *(kind for kind in kinds if isinstance(kind, np.dtype)))
    if common.kind != "f" and any(kind is float for kind in kinds):
        return FLOAT64
    return INT64 if common.kind == "b" and any(kind is int for kind in kinds) else common


def constant_bytes(number: Any, dtype: np.dtype, what: str) -> bytes:
    """A number as it is stored, padded to 8 bytes. A float may round or overflow; an integer must not change."""
    try:
        if dtype.kind != "b" or number in (0, 1):
            return _CONSTANTS[dtype].pack(number)
    except (struct.error, OverflowError, TypeError):
        if not isinstance(number, int | float | np.integer | np.floating | np.bool_):
            raise ArgumentTypeError(f"{what}: expected a number, got {type(number).__name__}") from None
        if dtype.kind == "f":
            return _CONSTANTS[dtype].pack(math.inf if number > 0 else -math.inf)
        if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number):
            return _CONSTANTS[dtype].pack(int(number))
    raise OutOfRangeError(f"{what}: {dtype} cannot hold {number!r:.80}")
