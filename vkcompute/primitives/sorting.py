"""The radix sort: four stable rounds, a byte each."""

from typing import Any, overload

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.operations import (
    CPU,
    ChosenForm,
    Form,
    Tunable,
    as_given,
    beside,
    check_binding,
    lent,
    operation,
    place,
    returning_inputs,
)
from vkcompute.primitives.rows import gather, row_words
from vkcompute.primitives.sums import kind_of, running_sum
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike
from vkcompute.toolchain.shader import glsl_numbers

_TILE = glsl_numbers("primitives/sort_tile.glsl").TILE
_SERIAL_TILE = glsl_numbers("cpu/sort_tile.glsl").TILE
_FEW_TILES = glsl_numbers("primitives/sort.comp").FEW
_DIGITS = 256  # of a byte
_NOTHING, _VALUES, _PLACES = range(3)  # what a round carries beside the keys
_LONG = 1 << 22  # keys, past which each round is a submission of its own


@overload
def sort(keys: Array, values: None = ..., *, descending: bool = ..., device: DeviceLike = ...) -> Array: ...
@overload
def sort(keys: ArrayInput, values: None = ..., *, descending: bool = ..., device: DeviceLike = ...) -> np.ndarray: ...
@overload
def sort(
    keys: Array, values: ArrayInput, *, descending: bool = ..., device: DeviceLike = ...
) -> tuple[Array, Array]: ...
@overload
def sort(
    keys: ArrayInput, values: ArrayInput, *, descending: bool = ..., device: DeviceLike = ...
) -> tuple[np.ndarray, np.ndarray]: ...
@returning_inputs
def sort(
    keys: ArrayInput, values: ArrayInput | None = None, *, descending: bool = False, device: DeviceLike = None
) -> object:
    """Sorted keys of uint32, int32 or float32 or, given a row of `values` for each key, both in the keys' order.

    Equal keys keep their order, in either direction. NaN is the greatest key.
    """
    data, chosen = _keys(keys, device, "sort")
    if values is None:
        return as_given(_rounds(lent(chosen, data), None, _NOTHING, bool(descending))[0], data)
    rows = beside(values, data, chosen, "sort: values")
    if rows.shape[:1] != data.shape:
        raise ArgumentError(f"sort: values: expected a row for each of {len(data):,} keys, got shape {rows.shape}")
    if rows.nbytes == data.nbytes:
        words = chosen.array(rows) if isinstance(data, Array) else lent(chosen, rows)  # only a readback ends a loan
        ordered, carried = sort_pairs(lent(chosen, data), words, descending)
        return as_given(ordered, data), as_given(carried, data)
    if isinstance(data, Array):
        check_binding(chosen, rows.nbytes, "sort: values")
        row_words(rows := chosen.array(rows), "sort: values")
    ordered, order = sort_pairs(lent(chosen, data), None, descending)
    return as_given(ordered, data), gather(rows, order) if isinstance(rows, Array) else rows[order.numpy()]


@overload
def argsort(keys: Array, *, descending: bool = ..., device: DeviceLike = ...) -> Array: ...
@overload
def argsort(keys: ArrayInput, *, descending: bool = ..., device: DeviceLike = ...) -> np.ndarray: ...
def argsort(keys: ArrayInput, *, descending: bool = False, device: DeviceLike = None) -> np.ndarray | Array:
    """The int32 indices that put keys in the order of `sort`."""
    data, chosen = _keys(keys, device, "argsort")
    return as_given(sort_pairs(lent(chosen, data), None, descending)[1], data)


def sort_pairs(keys: Array, values: Array | None, descending: bool = False) -> tuple[Array, Array]:
    """Keys with a word for each, or else with their indices, and with no checks."""
    ordered, words = _rounds(keys, values, _PLACES if values is None else _VALUES, bool(descending))
    return ordered, words.view(np.int32) if values is None else words.view_at(0, values.shape, values.dtype)


def _keys(keys: Any, device: DeviceLike, what: str) -> tuple[np.ndarray | Array, Device]:
    data, chosen = place(keys, device, f"{what}: keys")
    kind_of(data.dtype, f"{what}: keys")
    if data.ndim != 1:
        raise ArgumentError(f"{what}: keys: expected one dimension, got shape {data.shape}")
    check_binding(chosen, data.nbytes, f"{what}: keys")
    return data, chosen


def _tiled_round(form: ChosenForm, source: list[Array], target: list[Array], kind: int, **constants: int) -> None:
    """A group sorts a tile in shared memory. The digits are counted by chunks of tiles."""
    tiles = ceil_div(len(source[0]), _TILE)
    chunks = ceil_div(tiles, max(ceil_div(tiles, form["MOST_CHUNKS"]), 1))
    counts, offsets = (form.device.empty(rows * _DIGITS, np.uint32) for rows in (tiles, chunks + 1))
    form.kernel("primitives/sort_count", KIND=kind).groups(chunks, source[0], counts, offsets, **constants)
    if tiles > _FEW_TILES:
        form.kernel("primitives/sort_offsets").groups(_DIGITS, offsets, chunks=chunks)
    form.kernel(KIND=kind).groups(tiles, *source, counts, offsets, *target, **constants)


def _serial_round(form: ChosenForm, source: list[Array], target: list[Array], kind: int, **constants: int) -> None:
    """An invocation goes through a tile alone."""
    tiles = ceil_div(len(source[0]), _SERIAL_TILE)
    counts = form.device.empty(tiles * _DIGITS, np.uint32)
    form.kernel("cpu/sort_count", KIND=kind)(tiles, source[0], counts, **constants)
    form.kernel(KIND=kind)(tiles, *source, running_sum(counts), *target, **constants)


@operation(
    "primitives/sort",
    Form("serial", shader="cpu/sort", needs={CPU}),
    Form(
        "tiled", constants={"MOST_CHUNKS": Tunable(1024, choices=(128, 256, 512, 1024), timed_by=("primitives/sort",))}
    ),
)
def _rounds(
    form: ChosenForm, keys: Array, values: Array | None, carrying: int, descending: bool
) -> tuple[Array, Array]:
    device, count, kind = form.device, len(keys), kind_of(keys.dtype, "sort: keys")
    one_round = _serial_round if form.name == "serial" else _tiled_round
    source = [keys.words(), (keys if values is None else values).words()]
    targets = [[device.empty(size, np.uint32) for size in (count, count if carrying else 0)] for _ in range(2)]
    for byte in range(4):
        target, reverse = targets[byte % 2], 255 if descending else 0
        one_round(form, source, target, kind, count=count, shift=8 * byte, reverse=reverse, carrying=carrying)
        source, carrying = target, min(carrying, _VALUES)
        if count > _LONG:
            device.flush()
    return source[0].view(keys.dtype), source[1]
