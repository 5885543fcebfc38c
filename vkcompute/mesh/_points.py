"""Points on a device, with the precision that they came in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.shipped import kernel, largest_binding

_SAMPLE = 1000  # points, from which a centre is taken


def check_rows(rows: np.ndarray | Array, what: str) -> None:
    if rows.ndim != 2 or rows.shape[1] != 3:
        raise ArgumentError(f"{what}: expected shape (N, 3), got {rows.shape}")
    if rows.dtype != np.float32 if isinstance(rows, Array) else rows.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{what}: expected real numbers, on a device as float32, got {rows.dtype}")


def check_indices(indices: np.ndarray | Array, count: int, what: str) -> None:
    """On a device they are not read back: a triangle with an index out of range is left out."""
    if isinstance(indices, np.ndarray) and indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ArgumentError(f"{what}: expected indices from 0 to {count - 1}, got {indices.min()} to {indices.max()}")


def is_wide(points: np.ndarray | Array) -> bool:
    """Whether float32 may not hold them."""
    return np.result_type(points.dtype, np.float32) != np.float32


def middle_of(points: np.ndarray) -> np.ndarray:
    """A place among the finite points that outliers do not move."""
    sample = points[:: len(points) // _SAMPLE + 1]
    finite = sample[np.isfinite(sample).all(axis=1)]
    finite = finite if len(finite) else points[np.isfinite(points).all(axis=1)]
    return np.median(finite, axis=0).astype(np.float64) if len(finite) else np.zeros(3)


def shift(by: np.ndarray, scale: Any = 1.0) -> np.ndarray:
    """The matrix that moves, and then scales."""
    return np.vstack([np.column_stack([np.eye(3), by]) * np.reshape(scale, (-1, 1)), [0, 0, 0, 1]])


def in_pieces(*arrays: Array) -> Iterator[list[Array]]:
    """Views of the same rows of some arrays, as many as can be bound at once."""
    row_bytes = max(array.nbytes for array in arrays) // max(len(arrays[0]), 1)
    step = largest_binding(arrays[0].device) // max(row_bytes, 1) // 256 * 256
    for start in range(0, len(arrays[0]), step):
        yield [array[start : start + step] for array in arrays]


class Points(NamedTuple):
    """`centre + offsets` are the points."""

    offsets: Array
    centre: np.ndarray

    @classmethod
    def of(cls, data: np.ndarray | Array, device: Device) -> "Points":
        if isinstance(data, Array):
            return cls(data, np.zeros(3))
        centre = middle_of(data) if is_wide(data) else np.zeros(3)
        with np.errstate(over="ignore"):
            return cls(device.array((data - centre if is_wide(data) else data).astype(np.float32, copy=False)), centre)

    def box(self) -> tuple[np.ndarray, int]:
        """The low and high corners of the finite points, and how many are not finite. This waits for the device."""
        device = self.offsets.device
        found = device.zeros(7, np.uint32)
        for (part,) in in_pieces(self.offsets):
            kernel(device, "mesh/bounds")(-(-len(part) // 8), part, found, count=len(part))
        words = found.numpy()
        ordered = np.stack([~words[:3], words[3:6]])
        return self.centre + np.where(ordered >> 31, ordered ^ 1 << 31, ~ordered).view(np.float32), int(words[6])

    def moved(self, matrix: np.ndarray, near: np.ndarray) -> Array:
        """The points times a matrix. The arithmetic is exact to float32's precision of their distance from `near`."""
        device, anchor = self.offsets.device, (near - self.centre).astype(np.float32)
        result = device.empty(self.offsets.shape, np.float32)
        constants = {"matrix": matrix @ shift(self.centre + anchor), "anchor": anchor}
        for source, target in in_pieces(self.offsets, result):
            kernel(device, "mesh/transform")(len(source), source, target, count=len(source), **constants)
        return result
