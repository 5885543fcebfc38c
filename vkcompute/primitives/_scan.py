"""Reductions and running totals."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vkcompute.base.arguments import option
from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations.placement import as_given, place
from vkcompute.operations.shipped import kernel, largest_binding
from vkcompute.runtime.array import Array
from vkcompute.runtime.registry import DeviceLike

_KINDS = (np.dtype(np.uint32), np.dtype(np.int32), np.dtype(np.float32))  # numbered as the shaders' KIND
_OPERATIONS = ("sum", "min", "max")
_TILE, _GROUP = 4096, 256


def reduce(values: Any, op: str = "sum", *, device: DeviceLike = None) -> Any:
    """The "sum", "min" or "max" of all of an array of uint32, int32 or float32, in the same dtype.

    Integer sums wrap. "min" and "max" pass over NaN. A host array gives a NumPy scalar, and one on a device an array
    of no dimensions there.
    """
    data, chosen = place(values, device, "reduce: values")
    constants = _constants(data.dtype, op, "reduce")
    if not data.size and op != "sum":
        raise ArgumentError(f"reduce: values: an empty array has no {op}")
    words = chosen.array(data).words() if data.size else chosen.zeros(1, np.uint32)
    words = _tile_totals(words, constants)
    while len(words) > 1:
        words = _tile_totals(words, constants)
    return as_given(words.view_at(0, (), data.dtype), data)[()]


def scan(values: Any, op: str = "sum", *, exclusive: bool = False, device: DeviceLike = None) -> Any:
    """The running "sum", "min" or "max" of an array in C order, with its shape and dtype. See `reduce`.

    An exclusive scan leaves each element out of its own result, and so starts at 0 for a sum.
    """
    data, chosen = place(values, device, "scan: values")
    constants = _constants(data.dtype, op, "scan")
    result = _running(chosen.array(data).words(), constants, not exclusive)
    return as_given(result.view_at(0, data.shape, data.dtype), data)


def running_sum(words: Array) -> Array:
    """`scan` of flat uint32, with no checks."""
    return _running(words, {"KIND": 0, "OPERATION": 0}, True)


def kind_of(dtype: np.dtype, what: str) -> int:
    if dtype not in _KINDS:
        raise ArgumentTypeError(f"{what}: expected dtype uint32, int32 or float32, got {dtype}; convert it with astype")
    return _KINDS.index(dtype)


def _constants(dtype: np.dtype, op: str, what: str) -> dict[str, int]:
    kind, operation = kind_of(dtype, f"{what}: values"), option(op, _OPERATIONS, f"{what}: op")
    return {"KIND": 0 if (kind, op) == (1, "sum") else kind, "OPERATION": operation}


def _pieces(*arrays: Array) -> Iterator[tuple[int, list[Array], dict[str, int]]]:
    """Whole tiles of arrays of one length, as many as can be bound: the invocations, the views and the constants."""
    step, whole = largest_binding(arrays[0].device) // 4 // _TILE * _TILE, len(arrays[0])
    for start in range(0, whole, step):
        count = min(step, whole - start)
        views = [array.view_at(4 * start, (count,), array.dtype) for array in arrays]
        yield ceil_div(count, _TILE) * _GROUP, views, {"count": count, "first_tile": start // _TILE}


def _tile_totals(words: Array, constants: dict[str, int]) -> Array:
    totals = words.device.empty(ceil_div(len(words), _TILE), np.uint32)
    for invocations, (source,), where in _pieces(words):
        kernel(words.device, "primitives/reduce", **constants)(invocations, source, totals, **where)
    return totals


def _running(words: Array, constants: dict[str, int], inclusive: bool) -> Array:
    carries = _running(_tile_totals(words, constants), constants, True) if len(words) > _TILE else words
    result = words.device.empty(len(words), np.uint32)
    for invocations, (source, target), where in _pieces(words, result):
        run = kernel(words.device, "primitives/scan", **constants)
        run(invocations, source, carries, target, inclusive=int(inclusive), **where)
    return result
