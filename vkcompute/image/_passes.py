"""Choosing the shader for a filter, and shaping its tiles to the device."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.errors import ArgumentError
from vkcompute.image import _fourier, _softfloat, _sweeps
from vkcompute.image._launch import Border, Method, Pair, launch
from vkcompute.image._taps import MOST_TAPS, Taps
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device

_FLOAT = np.dtype(np.float32)
_BAND = 8  # as in shaders/image/band.glsl
_LARGEST_BOX = 256  # each way, for a column of uint8 to sum within 16 bits, and a box of uint16 within 32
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


def choose(device: Device, taps: Taps, dtype: np.dtype, shape: tuple[int, ...], what: str) -> Method:
    """The quickest method that keeps an integer result within one level of the exact one, and a float result within
    the rounding of its sum at any scale."""
    unusual = device.empty(1, np.uint32)  # of shaders/image/unusual.glsl
    if dtype.kind == "u":
        return _quickest(device, taps, dtype, shape, what, unusual)
    if dtype == _FLOAT and _softfloat.suit_float32(taps):
        return _softfloat.reviewed(_quickest(device, taps, dtype, shape, what, unusual), device, taps, unusual)
    return _softfloat.method(device, taps, unusual)


def _quickest(device: Device, taps: Taps, dtype: np.dtype, shape: tuple[int, ...], what: str, unusual: Array) -> Method:
    height, width = taps.shape
    is_box = dtype.kind == "u" and taps.is_mean and max(height, width) <= _LARGEST_BOX
    if method := _sweeps.choose(device, taps, is_box, dtype, shape, unusual):
        return method

    usual = 128 if is_box else 64 if max(height, width) <= _UNROLLED_TAPS and (width - 1) * shape[2] <= 48 else 96
    threads = _band_threads(device, width, shape[2], usual) if min(height, shape[0]) > 1 else None
    if threads and is_box:
        return Method("box", functools.partial(_box, threads, taps.shape), 8)

    if taps.factors and threads and height <= _TALLEST_BAND and taps.is_precise(dtype, height + width):
        weights = device.array(np.concatenate([*taps.factors, np.zeros(-(height + width) % 4)], dtype=_FLOAT))
        run = functools.partial(_separable, threads, (weights, unusual), taps.shape)
        return Method("separable", run, height + width)

    if taps.factors and min(height, width) > 1:
        column, row = taps.factors[0][:, None], taps.factors[1][None, :]
        down = _Direct(device, column, shape, dtype, True, unusual)
        across = _Direct(device, row, shape, _FLOAT, True, unusual)
        if taps.is_precise(dtype, down.depth + across.depth) or height * width > MOST_TAPS:
            return Method("two passes", functools.partial(_two_passes, down, across), height + width, True)

    # Never for floats, where one NaN or one huge value would spoil its whole tile.
    if dtype.kind == "u" and taps.is_precise(dtype, _fourier.DEPTH):
        tiles = _fourier.best_tiles(device, taps.shape, shape)
        if tiles and tiles.products < height * width:
            return Method("fourier", _fourier.Fourier(device, taps.whole(), tiles).run, tiles.products, True)

    for subtotals in (False, True) if dtype.kind == "u" else (True,):
        direct = _Direct(device, taps.whole(), shape, dtype, subtotals, unusual)
        if taps.is_precise(dtype, direct.depth):
            return Method("direct", direct.run, height * width)
    return Method("exact", _exact(device, taps.whole(), dtype, what), 16 * height * width)


def _band_threads(device: Device, width: int, channels: int, usual: int) -> int | None:
    """The group size for band.glsl, or None where the halo would take most of the device's widest band."""
    halo, limits = (width - 1) * channels, device.limits
    most = min(limits.group_invocations, limits.shared_bytes // (16 * _BAND) - 1) // 32 * 32
    threads = min(usual if halo <= 128 else 224, most)
    return threads if halo <= 2 * threads + 64 else None


def _band(source: Array, threads: int, width: int, quads: int) -> tuple[dict[str, Any], int]:
    """The constants of band.glsl, and the elements across one of its tiles."""
    runs = (4 * threads - (width - 1) * source.shape[2]) // (4 * quads)
    edge_rows = _BAND if source.device.is_gpu else 1
    return {"THREADS": threads, "WIDTH": width, "QUADS": quads, "EDGE_ROWS": edge_rows}, runs * 4 * quads


def _box(threads: int, size: Pair, source: Array, shape: tuple[int, ...], corner: Pair, border: Border) -> Array:
    constants, elements = _band(source, threads, size[1], 8 if source.device.is_gpu else 4)
    bands = 2 if size[0] < 24 else 4 if size[0] < 64 else 16
    tile = (bands * _BAND, elements, threads)
    return launch("image/box", constants | {"BANDS": bands}, tile, (), size, source, shape, corner, border)


def _separable(
    threads: int,
    buffers: tuple[Array, ...],
    size: Pair,
    source: Array,
    shape: tuple[int, ...],
    corner: Pair,
    border: Border,
) -> Array:
    constants, elements = _band(source, threads, size[1], 4)
    if max(size) <= _UNROLLED_TAPS:
        constants |= {"HEIGHT": size[0], "EDGE_ROWS": 1}
    tile = (_BAND, elements, threads)
    return launch("image/separable", constants, tile, buffers, size, source, shape, corner, border)


def _tiling(device: Device, taps_shape: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype) -> Tiling:
    shared = min(device.limits.shared_bytes, 32 << 10)
    if shape[0] < 8 and taps_shape[0] <= _TALLEST_ON_FLAT_TILES:
        return Tiling(64, 1, 6, 1, 32, shared)
    if shared < 32 << 10 or taps_shape[1] == 1:
        return Tiling(64, 16, 4, 2, 8, shared)
    if dtype == np.uint8 and device.is_gpu:  # three groups then fit the 64 KiB that NVIDIA's Vulkan driver offers
        return Tiling(128, 16, 4, 2, 24, 20 << 10)
    return Tiling(128, 16, 4, 2, 16, shared)


class _Direct:
    """correlate.comp, with the taps cut into even blocks whose source fits shared memory."""

    def __init__(
        self, device: Device, taps: np.ndarray, shape: tuple[int, ...], dtype: np.dtype, subtotals: bool, unusual: Array
    ) -> None:
        self._device, self.taps, self._unusual = device, taps, unusual
        tiling = _tiling(device, taps.shape, shape, dtype)
        height, width = taps.shape
        across = ceil_div(width, tiling.widest)
        block_width = ceil_div(width, across)
        rows, quads = tiling.down * tiling.rows, tiling.threads // tiling.down * tiling.quads
        # Each row of the block costs a staged row, with its padding and skew, and a row of taps.
        cell = 8 if dtype == np.uint8 else 4
        cells = ceil_div(4 * quads + (block_width - 1) * shape[2], cell)
        row_cells = cells + cells * tiling.rows % 2 + 1 / tiling.rows
        tallest = int((tiling.shared_bytes / 16 - (rows - 1) * row_cells) / (row_cells + ceil_div(block_width, 4)))
        down = ceil_div(height, max(1, min(tallest, tiling.threads // ceil_div(block_width, 4))))
        block_height = ceil_div(height, down)
        subtotals = subtotals and across * down > 1
        self.depth = block_width * block_height + across * down if subtotals else taps.size
        self._tile = (rows, 4 * quads, tiling.threads)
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

    @functools.cached_property
    def _weights(self) -> Array:
        height, width = self._constants["BLOCK_HEIGHT"], self._constants["BLOCK_WIDTH"]
        tall = np.pad(self.taps, ((0, -len(self.taps) % height), (0, 0)))
        columns = np.array_split(tall, ceil_div(tall.shape[1], width), axis=1)
        blocks = np.zeros((len(tall) // height, len(columns), height, width + -width % 4), _FLOAT)
        for at, column in enumerate(columns):
            blocks[:, at, :, : column.shape[1]] = column.reshape(len(blocks), height, -1)
        return self._device.array(blocks)

    def run(
        self, source: Array, shape: tuple[int, ...], corner: Pair, border: Border, dtype: np.dtype | None = None
    ) -> Array:
        arguments = (self._constants, self._tile, (self._weights, self._unusual), self.taps.shape)
        return launch("image/correlate", *arguments, source, shape, corner, border, dtype)


def _two_passes(
    down: _Direct, across: _Direct, source: Array, shape: tuple[int, ...], corner: Pair, border: Border
) -> Array:
    """Down the columns into floats, then along the rows. The constant past the edge is filtered by the first too."""
    between = down.run(source, (shape[0], source.shape[1]), (corner[0], 0), border, _FLOAT)
    with np.errstate(invalid="ignore"):  # an infinite constant under taps of both signs
        filtered = Border(border.mode, float((border.cval * down.taps).sum()))
    return across.run(between, shape, (0, corner[1]), filtered, source.dtype)


def _exact(device: Device, taps: np.ndarray, dtype: np.dtype, what: str) -> Callable[..., Array]:
    largest = np.iinfo(dtype).max
    fraction = math.ceil(math.log2(taps.size * largest)) + 1  # so that rounding the taps costs under ¼ of a level
    most = 2.0 ** (62 - fraction) / largest
    if np.abs(taps).sum() >= most:
        raise ArgumentError(
            f"{what}: taps: for a {dtype} image their magnitudes may sum to {most:.3g}, got {np.abs(taps).sum():.3g}; "
            "scale them down, or filter the image as float32"
        )
    fixed = device.array(np.rint(taps * 2.0**fraction).astype("<i8", order="C").view(np.uint32))
    constants = {"QUADS": 1, "FRACTION_BITS": fraction}
    return functools.partial(launch, "image/exact", constants, (1, 4, 1), (fixed,), taps.shape)
