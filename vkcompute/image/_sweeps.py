"""The filters on a CPU driver, where an invocation sweeps down a strip of the image: the shaders of cpu/."""

import functools
import os

import numpy as np

from vkcompute.base.integers import ceil_div
from vkcompute.image._launch import Border, Method, Pair, size_arguments, source_arguments
from vkcompute.image._taps import Taps
from vkcompute.operations.shipped import has_lanes, kernel, largest_binding, takes_cpu_forms
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device

_DIRECT, _SEPARABLE, _BOX = range(3)  # as in shaders/cpu/strips.glsl
_NAMES = ("direct sweep", "separable sweep", "box sweep")
_MOST_DIRECT = 2500  # taps, past which an integer image is quicker by Fourier transforms


def choose(
    device: Device, taps: Taps, is_box: bool, dtype: np.dtype, shape: tuple[int, ...], unusual: Array
) -> Method | None:
    """None where the taps are too large or too steep for a sweep, or the device is not for one."""
    height, width = taps.shape
    kind = _BOX if is_box else _SEPARABLE if taps.factors else _DIRECT
    if not takes_cpu_forms(device) or (kind == _DIRECT and dtype.kind == "u" and height * width > _MOST_DIRECT):
        return None
    sweep = (_Lanes if has_lanes(device) else _Loops)(device, taps, kind, dtype, shape)
    if not sweep.fits or not (is_box or taps.is_precise(dtype, sweep.depth)):
        return None
    return Method(_NAMES[kind], functools.partial(sweep.run, unusual), (height * width, height + width, 8)[kind])


def _formats(dtype: np.dtype, channels: int) -> dict[str, int]:
    return {"CHANNELS": channels, "BITS": 8 * dtype.itemsize}


def _strip_height(rows: int, groups_across: float, taps_height: int) -> int:
    """A few groups for each core, but no more, since a strip reads the rows of the taps' height before its first."""
    strips = min(round(4 * (os.cpu_count() or 1) / groups_across), rows // (2 * taps_height))
    return ceil_div(rows, max(strips, ceil_div(rows, 512)))


class _Loops:
    """filter_loops.comp."""

    _BLOCK, _WIDEST, _RING = 64, 4096, 49152
    _CACHED = 8192  # floats, in the first level

    def __init__(self, device: Device, taps: Taps, kind: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        (height, width), self._size = taps.shape, taps.shape
        self._constants = {"METHOD": kind, **_formats(dtype, shape[2])}
        blocks = 32 if kind == _BOX else min(max(self._CACHED // self._BLOCK // height, 2), 16)
        self._strip = blocks * self._BLOCK
        window = self._strip + width * shape[2]
        ring = (height * window, height * self._strip + window, 0)[kind]
        self.fits = window <= self._WIDEST and ring <= self._RING and {"storage8", "storage16"} <= device.features
        self.depth = height + width
        weights = np.concatenate(taps.factors) if taps.factors else taps.whole()
        self._weights = device.array(weights.astype(np.float32))

    def run(self, unusual: Array, source: Array, shape: tuple[int, ...], corner: Pair, border: Border) -> Array:
        device, channels = source.device, source.shape[2]
        target = device.empty((*shape, channels), source.dtype)
        across = -(-shape[1] * channels // self._strip)
        strip_height = _strip_height(shape[0], across, self._size[0])
        kernel(device, "cpu/filter_loops", **self._constants)(
            (across, ceil_div(shape[0], strip_height)),
            source.words(),
            target.words(),
            self._weights,
            unusual,
            **source_arguments(source, corner, border),
            **size_arguments(shape, self._size),
            strip_width=self._strip,
            strip_height=strip_height,
        )
        return target


class _Lanes:
    """pad.comp and filter_lanes.comp. Their loops are unrolled, so the time to compile them bounds the taps."""

    _GROUP, _CELL_BYTES, _TAP_VECTORS = 16, 64, 1024
    _UNROLLED = 4096  # multiply-adds
    _WIDEST_HALO, _TALLEST = 512, (64, 81, 256)  # in elements; in rows, for each kind
    _LONGEST_FLOAT_SUM = 1024  # since it takes no subtotals
    _COPY_BYTES = 16 << 20
    _MOST_TURNS = 60_000  # of an invocation's loops, which lavapipe 22.3 ends after 65,535

    def __init__(self, device: Device, taps: Taps, kind: int, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        (height, width), self._taps, self._kind = taps.shape, taps, kind
        self._formats, self._itemsize = _formats(dtype, shape[2]), dtype.itemsize
        self._halo = (width - 1) * shape[2]
        self.depth = height * width if kind == _DIRECT else height + width
        self._run = 128 if kind == _BOX else 64 if self.depth <= 16 else 32 if self.depth <= 64 else 16
        self._constants = {
            "METHOD": kind,
            "WIDTH": width,
            "HEIGHT": 1 if kind == _BOX else height,
            "RUN": self._run,
            "STEP": 1 if kind != _DIRECT else width if self.depth * self._run <= self._UNROLLED else min(width, 3),
        }
        turns = 2 + (width // self._constants["STEP"] if kind == _DIRECT else 0)  # for each row
        self._tallest_strip = self._MOST_TURNS // turns - height
        self._room = largest_binding(device)
        self.fits = (
            "int64" in device.features
            and self._halo <= self._WIDEST_HALO
            and height <= self._TALLEST[kind]
            and (kind != _DIRECT or width * ceil_div(height, 4) <= self._TAP_VECTORS)
            and (dtype.kind == "u" or self.depth <= self._LONGEST_FLOAT_SUM)
            and 2 * height * self._cells(shape[1] * shape[2]) * self._CELL_BYTES <= self._room
        )

    def _cells(self, elements: int) -> int:
        """Of a row of the copy."""
        return -(-(elements + -elements % self._run + self._halo) * self._itemsize // self._CELL_BYTES)

    def _weights(self) -> np.ndarray:
        lines = self._taps.factors or self._taps.whole().T
        packed = np.concatenate([np.pad(line, (0, -len(line) % 4)) for line in lines])
        return np.pad(packed, (0, 4 * self._TAP_VECTORS - len(packed))).astype(np.float32).reshape(-1, 4)

    def run(self, unusual: Array, source: Array, shape: tuple[int, ...], corner: Pair, border: Border) -> Array:
        device, elements, height = source.device, shape[1] * source.shape[2], self._taps.shape[0]
        target = device.empty((*shape, source.shape[2]), source.dtype)
        cells, across, weights = self._cells(elements), ceil_div(elements, self._run), self._weights()
        is_aligned = elements * self._itemsize % 8 == 0
        sweep = kernel(device, "cpu/filter_lanes", ALIGNED=is_aligned, **self._constants, **self._formats)
        row_bytes = cells * self._CELL_BYTES
        step = min(max(self._COPY_BYTES // row_bytes, 16 * height), self._room // row_bytes - height + 1)
        for first in range(0, shape[0], step):
            rows = min(step, shape[0] - first)
            strip_height = min(_strip_height(rows, across / self._GROUP, height), self._tallest_strip)
            sweep(
                across * ceil_div(rows, strip_height),
                self._padded(source, rows + height - 1, cells, (corner[0] + first, corner[1]), border),
                target.words(),
                unusual,
                taps=weights,
                target_width=shape[1],
                first_row=first,
                row_count=rows,
                pitch=row_bytes // 16,
                taps_height=height,
                strip_height=strip_height,
            )
        return target

    def _padded(self, source: Array, rows: int, cells: int, corner: Pair, border: Border) -> Array:
        device, (_, width, channels) = source.device, source.shape
        padded = device.empty(rows * cells * self._CELL_BYTES // 4, np.uint32)
        before = -corner[1] * channels * self._itemsize  # bytes of a row of the copy, before the source's first
        first = min(max(ceil_div(before, self._CELL_BYTES), 0), cells)
        end = min(max((before + width * channels * self._itemsize - 8) // self._CELL_BYTES, first), cells)
        for is_edge, invocations in enumerate((end - first, self._CELL_BYTES // 4 * (cells - end + first))):
            if invocations:
                kernel(device, "cpu/pad", EDGES=bool(is_edge), **self._formats)(
                    (invocations, rows),
                    source.words(),
                    padded,
                    **source_arguments(source, corner, border),
                    cells=cells,
                    first=first,
                    end=end,
                )
        return padded.view(np.uint64)
