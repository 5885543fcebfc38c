"""Running a filter over a whole image of shape (H, W, C), piece by piece, on one device or several."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkcompute.base.arguments import check_memory
from vkcompute.errors import ArgumentTypeError
from vkcompute.image import _passes
from vkcompute.image._launch import Border, Method
from vkcompute.image._taps import Taps
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.registry import DeviceLike
from vkcompute.scaling import pieces, sharing
from vkcompute.scaling.team import team_of

_MOST_ELEMENTS = 1 << 28  # in a piece: indices are 32 bits wide
_MOST_PRODUCTS = 1 << 36  # in a submission: a fraction of a second on the slowest GPU, so that no watchdog bites
_FEWEST_ROWS = 8  # in a piece


@dataclass(frozen=True)
class Filter:
    name: str
    taps: Taps
    border: Border

    @property
    def halo(self) -> list[int]:
        """The same on both sides, so that what a border reflects is in the piece too."""
        return [max(anchor, size - 1 - anchor) for anchor, size in zip(self.taps.anchor, self.taps.shape, strict=True)]

    def __call__(self, data: np.ndarray, device: DeviceLike) -> np.ndarray:
        check_memory(data.nbytes, f"{self.name}: the result", "give a Dask array, or use `vkcompute filter`")
        team, result = team_of(device), np.empty(data.shape, data.dtype)
        if team[0].is_recording:
            raise ArgumentTypeError(f"{self.name}: a recording takes arrays on the device; upload with device.array()")
        if not data.size:
            return result
        axis = int(len(data) < min(data.shape[1], 16 * _FEWEST_ROWS))

        def work(device: Device, method: Method, span: range, target: np.ndarray) -> None:
            region = [span if at == axis else range(size) for at, size in enumerate(data.shape[:2])]
            self._fill(target.swapaxes(0, axis), data, device, method, region)

        def start(device: Device) -> sharing.Work:
            return functools.partial(work, device, self._method(data, device))

        least = max(self.halo[axis], _FEWEST_ROWS)
        sharing.share_rows(team, data.shape[axis], start, [result.swapaxes(0, axis)], least=least)
        return result

    def on_device(self, data: Array) -> Array:
        device, method = data.device, self._method(data, data.device)
        if len(plan := self._plan(data, device, method)) == 1:
            return self._made(plan[0], data, device, method)
        self._fill(result := device.empty(data.shape, data.dtype), data, device, method)
        return result

    def _method(self, data: np.ndarray | Array, device: Device) -> Method:
        return _passes.choose(device, self.taps, data.dtype, data.shape, self.name)

    def _plan(
        self, data: np.ndarray | Array, device: Device, method: Method, region: Sequence[range] = ()
    ) -> list[pieces.Piece]:
        limits, channels = device.limits, data.shape[2]
        room = min(limits.binding_bytes // 4 * 4, limits.allocation_bytes, limits.memory_bytes // 8)
        most = min(room // (4 if method.through_floats else data.dtype.itemsize), _MOST_ELEMENTS) // channels
        most_core = _MOST_PRODUCTS // (method.products * channels)
        return pieces.plan(data.shape[:2], self.halo, most, most_core, self.border.mode == "wrap", region)

    def _made(self, piece: pieces.Piece, data: np.ndarray | Array, device: Device, method: Method) -> Array:
        corner = (piece.inset[0] - self.taps.anchor[0], piece.inset[1] - self.taps.anchor[1])
        return method.run(piece.read(data, device), piece.shape, corner, self.border)

    def _fill(
        self,
        target: np.ndarray | Array,
        data: np.ndarray | Array,
        device: Device,
        method: Method,
        region: Sequence[range] = (),
    ) -> None:
        for piece in self._plan(data, device, method, region):
            piece.write(target, self._made(piece, data, device, method), region)
            device.flush()
