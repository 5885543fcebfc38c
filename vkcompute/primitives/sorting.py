"""The radix sort: four stable rounds, a byte each. Keys of 64 bits are sorted by one half and then the other."""

from typing import Any, overload

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations import (
    CPU,
    GPU_SUBGROUPS,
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
from vkcompute.primitives.sums import running_sum
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike
from vkcompute.toolchain.shader import glsl_numbers

_TILE = glsl_numbers("primitives/sort.comp").TILE
_SERIAL_TILE = glsl_numbers("cpu/sort_tile.glsl").TILE
_FEW_TILES = glsl_numbers("primitives/sort_round.glsl").FEW
_KEY_TYPES = tuple(map(np.dtype, ("uint32", "int32", "float32", "uint64", "int64", "float64")))
_KINDS = {"u": 0, "i": 1, "f": 2}  # the shaders' KIND, by NumPy's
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
    """Sorted keys or, given a row of `values` for each key, both in the keys' order.

    Keys are integers or floats of 32 or 64 bits, on any device. Equal keys keep their order, in either direction. NaN
    is the greatest key.
    """
    data, chosen = _keys(keys, device, "sort")
    if values is None and _is_wide(data):
        return as_given(sort_pairs(lent(chosen, data), None, descending)[0], data)
    if values is None:
        return as_given(_rounds(lent(chosen, data), None, _NOTHING, bool(descending))[0], data)
    rows = beside(values, data, chosen, "sort: values")
    if rows.shape[:1] != data.shape:
        raise ArgumentError(f"sort: values: expected a row for each of {len(data):,} keys, got shape {rows.shape}")
    if rows.nbytes == 4 * len(data):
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
    if _is_wide(data):
        return as_given(_wide_order(lent(chosen, data), bool(descending)), data)
    return as_given(sort_pairs(lent(chosen, data), None, descending)[1], data)


def sort_pairs(keys: Array, values: Array | None, descending: bool = False) -> tuple[Array, Array]:
    """Keys with a word for each, or else with their indices, and with no checks."""
    if _is_wide(keys):
        return _wide_pairs(keys, values, bool(descending))
    ordered, words = _rounds(keys, values, _PLACES if values is None else _VALUES, bool(descending))
    return ordered, words.view(np.int32) if values is None else words.view_at(0, values.shape, values.dtype)


def _keys(keys: Any, device: DeviceLike, what: str) -> tuple[np.ndarray | Array, Device]:
    data, chosen = place(keys, device, f"{what}: keys")
    if data.dtype not in _KEY_TYPES:
        raise ArgumentTypeError(
            f"{what}: keys: expected dtype uint32, int32, float32, uint64, int64 or float64, got {data.dtype}; "
            "convert it with astype"
        )
    if data.ndim != 1:
        raise ArgumentError(f"{what}: keys: expected one dimension, got shape {data.shape}")
    check_binding(chosen, data.nbytes, f"{what}: keys")
    return data, chosen


def _is_wide(keys: np.ndarray | Array) -> bool:
    return keys.dtype.itemsize == 8


@operation("primitives/sort_halves")
def _wide_order(form: ChosenForm, keys: Array, descending: bool) -> Array:
    """The order of 64-bit keys: by their low halves, and then, since the sort is stable, by their high halves."""
    count, words, take_halves = len(keys), keys.words(), form.kernel(KIND=_KINDS[keys.dtype.kind])
    halves = form.device.empty(count, np.uint32)
    take_halves(count, words, words, halves, count=count, is_high=0)  # which reads no order
    order = _rounds(halves, None, _PLACES, descending)[1]
    take_halves(count, words, order, halves, count=count, is_high=1)
    return _rounds(halves, order, _VALUES, descending)[1].view(np.int32)


@operation("primitives/sort_wide")
def _wide_pairs(form: ChosenForm, keys: Array, values: Array | None, descending: bool) -> tuple[Array, Array]:
    order = _wide_order(keys, descending)
    return gather(keys, order), order if values is None else gather(values, order)


def _tiled_round(form: ChosenForm, source: list[Array], target: list[Array], kind: int, **constants: int) -> None:
    """A group sorts a tile in shared memory. The digits are counted by chunks of tiles."""
    tile = form["GROUP"] * form["EACH"] if form.name == "ballots" else _TILE
    tiles = ceil_div(len(source[0]), tile)
    chunks = ceil_div(tiles, max(ceil_div(tiles, form["MOST_CHUNKS"]), 1))
    counts, offsets = (form.device.empty(rows * _DIGITS, np.uint32) for rows in (tiles, chunks + 1))
    form.kernel("primitives/sort_count", KIND=kind, TILE=tile).groups(chunks, source[0], counts, offsets, **constants)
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
    Form(  # the tiled form, whose smaller tiles fill a GPU sooner
        "short",
        needs={GPU_SUBGROUPS},
        accepts=lambda form, keys, *_: len(keys) < form["LONG"],
        constants={"LONG": Tunable(1 << 21)},
    ),
    Form(
        "ballots",
        shader="primitives/sort_ballots",
        needs={"subgroup_basic", "subgroup_arithmetic", "subgroup_ballot", GPU_SUBGROUPS},
        shared_bytes=32 << 10,
        constants={  # the largest tile of which NVIDIA's Vulkan runs two on a multiprocessor
            "GROUP": Tunable(512, choices=(256, 512), timed_by=("primitives/sort",)),
            "EACH": Tunable(11, choices=(11, 13, 15), timed_by=("primitives/sort",)),
        },
    ),
    Form("tiled"),
    MOST_CHUNKS=Tunable(1024, choices=(128, 256, 512, 1024), timed_by=("primitives/sort",)),
)
def _rounds(
    form: ChosenForm, keys: Array, values: Array | None, carrying: int, descending: bool
) -> tuple[Array, Array]:
    device, count, kind = form.device, len(keys), _KINDS[keys.dtype.kind]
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
