"""A volume on the host, read a few planes at a time, so that it need not fit in memory."""

import dataclasses
import math
from typing import Any

import numpy as np

from vkcompute.runtime import pieces
from vkcompute.runtime.lazy import is_lazy

_SCANNED = 1 << 26  # samples at a time


@dataclasses.dataclass(frozen=True)
class Planes:
    """`data` holds the planes from `first` on of a volume of `shape`. With a `border`, the volume is `data` within a
    layer of that value. It may be a map of a file, or a Dask array."""

    data: Any
    shape: tuple[int, ...]
    first: int = 0
    border: np.generic | None = None

    @classmethod
    def closed(cls, data: Any, level: float, side: float) -> "Planes":
        """Within a layer of samples that are outside: its own outermost value, if that is."""
        outer, step = np.fmin if side > 0 else np.fmax, _SCANNED // math.prod(data.shape[1:]) + 1
        if is_lazy(data):
            each = data.map_blocks(
                lambda block: outer.reduce(block, axis=None, keepdims=True), chunks=(1, 1, 1)
            ).compute()
        else:
            each = [outer.reduce(cls(data, data.shape)[at : at + step], axis=None) for at in range(0, len(data), step)]
        border = outer.reduce(each, axis=None)
        if not side * float(border) < side * level:
            border = np.result_type(data.dtype, np.float32).type(level - side * max(abs(level), 1))
        return cls(data, tuple(size + 2 for size in data.shape), 0, border)

    @property
    def dtype(self) -> np.dtype:
        return (self.data if self.border is None else self.border).dtype.newbyteorder("=")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, planes: slice) -> Any:
        pieces.forget_pages(self.data)
        if self.border is None:
            return self.data[planes.start - self.first : planes.stop - self.first].astype(self.dtype, copy=False)
        inner = self.data[max(planes.start - 1, 0) : planes.stop - 1].astype(self.dtype, copy=False)
        ends = int(planes.start == 0), int(planes.stop == len(self))
        return np.pad(inner, (ends, (1, 1), (1, 1)), constant_values=self.border)

    def transpose(self, order: list[int]) -> "Planes":
        return Planes(self.data.transpose(order), tuple(self.shape[axis] for axis in order), 0, self.border)
