"""The filters' portable form: choosing the shader by the taps, and shaping its tiles to the device."""

import functools
import math
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div, round_up
from vkcompute.errors import ArgumentError
from vkcompute.image import _fourier
from vkcompute.image.launch import FLOAT, Border, Method, Pair, Patch, Request, Shape
from vkcompute.image.taps import MOST_TAPS
from vkcompute.operations import ChosenForm
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

_BAND = glsl_numbers("image/band.glsl").BAND
_CORRELATE = glsl_numbers("image/correlate.comp")
_TALLEST_BAND = 255  # taps; past that, reading each row once for every band costs more than a second pass
# A tile of one row spends up to 14 turns of its loops on each row of taps, and lavapipe 22.3 ends them after 65,535.
_TALLEST_ON_FLAT_TILES = 2048
_UNROLLED_TAPS = 33  # each way, of a separable filter


class Tiling(NamedTuple):
    """How correlate.comp shares out a tile."""

    threads: int
    down: int
    quads: int
    rows: int
    widest: int  # block of taps
    shared_bytes: int


def method(form: ChosenForm, request: Request) -> Method:
    """The quickest that keeps an integer result within one level of the exact one."""
    taps, dtype, shape = request.taps, request.dtype, request.shape
    height, width = taps.shape
    is_box = taps.is_box(dtype)
    usual = 128 if is_box else 64 if max(height, width) <= _UNROLLED_TAPS and (width - 1) * shape[2] <= 48 else 96
    threads = _band_threads(form, width, shape[2], usual) if min(height, shape[0]) > 1 else None
    if threads and is_box:
        return Method("box", functools.partial(_box, threads, taps.shape), 8)

    if taps.factors and threads and height <= _TALLEST_BAND and taps.is_precise(dtype, height + width):
        return Method("separable", functools.partial(_separable, threads, *taps.factors), height + width)

    if taps.factors and min(height, width) > 1:
        down = _Direct(form, taps.factors[0][:, None], shape, dtype, subtotals=True)
        across = _Direct(form, taps.factors[1][None, :], shape, FLOAT, subtotals=True)
        if taps.is_precise(dtype, down.depth + across.depth) or height * width > MOST_TAPS:
            run = functools.partial(_two_passes, down, across)
            return Method("two passes", run, height + width, through_floats=True)

    # Never for floats, where one NaN or one huge value would spoil its whole tile.
    suits_fourier = dtype.kind == "u" and taps.is_precise(dtype, _fourier.DEPTH)
    if suits_fourier and (fourier := _fourier.method(form.device, request)):
        return fourier

    for subtotals in (False, True) if dtype.kind == "u" else (True,):
        direct = _Direct(form, taps.whole(), shape, dtype, subtotals)
        if taps.is_precise(dtype, direct.depth):
            return Method("direct", direct.run, height * width)
    return Method("exact", functools.partial(_exact, taps.whole(), _fraction_bits(request)), 16 * height * width)


def _band_threads(form: ChosenForm, width: int, channels: int, usual: int) -> int | None:
    """The group size for band.glsl, or None where the halo would take most of the device's widest band."""
    halo, limits = (width - 1) * channels, form.device.limits
    most = min(limits.group_invocations, limits.shared_bytes // (16 * _BAND) - 1) // 32 * 32
    threads = min(usual if halo <= 128 else 224, most)
    return threads if halo <= 2 * threads + 64 else None


def _band(patch: Patch, threads: int, width: int, quads: int) -> tuple[dict[str, int], int]:
    """The constants of band.glsl, and the elements across one of its tiles."""
    runs = (4 * threads - (width - 1) * patch.channels) // (4 * quads)
    return {"THREADS": threads, "WIDTH": width, "QUADS": quads}, runs * 4 * quads


def _box(threads: int, size: Pair, patch: Patch) -> Array:
    constants, elements = _band(patch, threads, size[1], patch.form["BOX_QUADS"])
    bands = 2 if size[0] < 24 else 4 if size[0] < 64 else 16
    return patch.launch("image/box", constants | {"BANDS": bands}, (bands * _BAND, elements, threads), size)


def _separable(threads: int, column: np.ndarray, row: np.ndarray, patch: Patch) -> Array:
    size = len(column), len(row)
    constants, elements = _band(patch, threads, len(row), 4)
    if max(size) <= _UNROLLED_TAPS:
        constants |= {"HEIGHT": len(column), "EDGE_ROWS": 1}
    weights = patch.form.device.array(np.concatenate([column, row, np.zeros(-sum(size) % 4)], dtype=FLOAT))
    return patch.launch("image/separable", constants, (_BAND, elements, threads), size, weights, patch.unusual)


def _tiling(form: ChosenForm, taps_shape: Shape, shape: Shape, dtype: np.dtype) -> Tiling:
    shared = min(form.device.limits.shared_bytes, 32 << 10)
    if shape[0] < 8 and taps_shape[0] <= _TALLEST_ON_FLAT_TILES:
        return Tiling(64, 1, 6, 1, 32, shared)
    if shared < 32 << 10 or taps_shape[1] == 1:
        return Tiling(64, 16, 4, 2, 8, shared)
    if dtype == np.uint8:
        return Tiling(128, 16, 4, 2, form["UINT8_BLOCK_WIDTH"], form["UINT8_SHARED_BYTES"])
    return Tiling(128, 16, 4, 2, 16, shared)


class _Direct:
    """correlate.comp, with the taps cut into even blocks whose source fits shared memory."""

    def __init__(self, form: ChosenForm, taps: np.ndarray, shape: Shape, dtype: np.dtype, subtotals: bool) -> None:
        self.taps = taps
        tiling = _tiling(form, taps.shape, shape, dtype)
        height, width = taps.shape
        across = ceil_div(width, tiling.widest)
        block_width = ceil_div(width, across)
        rows, quads = tiling.down * tiling.rows, tiling.threads // tiling.down * tiling.quads
        # Each row of the block costs a staged row, with its padding and skew, and a row of taps.
        cell = _CORRELATE.UINT8_CELL if dtype == np.uint8 else _CORRELATE.FLOAT_CELL
        cells = ceil_div(4 * quads + (block_width - 1) * shape[2], cell)
        row_cells = cells + cells * tiling.rows % 2 + 1 / tiling.rows
        tallest = int((tiling.shared_bytes / 16 - (rows - 1) * row_cells) / (row_cells + ceil_div(block_width, 4)))
        down = ceil_div(height, max(1, min(tallest, tiling.threads // ceil_div(block_width, 4))))
        block_height = ceil_div(height, down)
        subtotals = subtotals and across * down > 1
        self.depth = block_width * block_height + across * down if subtotals else taps.size
        self._tile = rows, 4 * quads, tiling.threads
        self._constants = {
            "THREADS": tiling.threads,
            "DOWN": tiling.down,
            "QUADS": tiling.quads,
            "ROWS": tiling.rows,
            "BLOCK_WIDTH": block_width,
            "BLOCK_HEIGHT": block_height,
            "RAGGED": width % across != 0,
            "SUBTOTALS": subtotals,
        }

    def _blocks(self) -> np.ndarray:
        height, width = self._constants["BLOCK_HEIGHT"], self._constants["BLOCK_WIDTH"]
        tall = np.pad(self.taps, ((0, -len(self.taps) % height), (0, 0)))
        columns = np.array_split(tall, ceil_div(tall.shape[1], width), axis=1)
        blocks = np.zeros((len(tall) // height, len(columns), height, round_up(width, 4)), FLOAT)
        for at, column in enumerate(columns):
            blocks[:, at, :, : column.shape[1]] = column.reshape(len(blocks), height, -1)
        return blocks

    def run(self, patch: Patch) -> Array:
        weights = patch.form.device.array(self._blocks())
        return patch.launch("image/correlate", self._constants, self._tile, self.taps.shape, weights, patch.unusual)


def _two_passes(down: _Direct, across: _Direct, patch: Patch) -> Array:
    """Down the columns into floats, then along the rows. The constant past the edge is filtered by the first too."""
    between = down.run(patch.down_columns(FLOAT))
    with np.errstate(invalid="ignore"):  # an infinite constant under taps of both signs
        border = Border(patch.border.mode, float((patch.border.cval * down.taps).sum()))
    return across.run(patch._replace(source=between, corner=(0, patch.corner[1]), border=border))


def _fraction_bits(request: Request) -> int:
    """Of the taps in fixed point. Taps whose sums would overflow it are refused."""
    taps, largest = request.taps.whole(), np.iinfo(request.dtype).max
    bits = math.ceil(math.log2(taps.size * largest)) + 1  # so that rounding the taps costs under ¼ of a level
    most, total = 2.0 ** (62 - bits) / largest, np.abs(taps).sum()
    if total >= most:
        raise ArgumentError(
            f"{request.name}: taps: for a {request.dtype} image their magnitudes may sum to {most:.3g}, "
            f"got {total:.3g}; scale them down, or filter the image as float32"
        )
    return bits


def _exact(taps: np.ndarray, fraction_bits: int, patch: Patch) -> Array:
    fixed = patch.form.device.array(np.rint(taps * 2.0**fraction_bits).astype("<i8", order="C").view(np.uint32))
    return patch.launch("image/exact", {"QUADS": 1, "FRACTION_BITS": fraction_bits}, (1, 4, 1), taps.shape, fixed)
