"""Reading an array back while the device goes on with later calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vkcompute.errors import ArgumentError

if TYPE_CHECKING:
    from vkcompute.runtime.array import Array

_LARGEST_STAGED = 256 << 20  # since staging memory is pinned, and kept for the next download


def check_target(out: np.ndarray, shape: tuple[int, ...], dtype: np.dtype, what: str = "numpy") -> None:
    is_like = isinstance(out, np.ndarray) and (out.shape, out.dtype) == (shape, dtype)
    if not (is_like and out.flags.c_contiguous and out.flags.writeable):
        raise ArgumentError(f"{what}: out: expected a writable, contiguous {dtype} array of {shape}")


def flat_bytes(host: np.ndarray) -> np.ndarray:
    """A view, if the array is contiguous."""
    return np.ascontiguousarray(host).reshape(-1).view(np.uint8)


class Download:
    """What an array held when `Array.download` was called, on its way to the host."""

    def __init__(self, array: Array, out: np.ndarray | None = None) -> None:
        self._stream, self._shape, self._dtype, self._out = array.device._stream, array.shape, array.dtype, out
        self._stream.refuse_if_recording("read an array")
        array._owner()
        self._arrival = self._pending = self._copy = None
        if out is not None:
            check_target(out, self._shape, self._dtype, "download")
            self._arrival = self._stream.start_direct_read(array._region, flat_bytes(out))
        if not self._arrival and 0 < array.nbytes <= _LARGEST_STAGED:
            self._pending = self._stream.use(lambda backend: backend.start_read(array._region))
        if not self._arrival and not self._pending:
            self._copy = array.copy()

    def numpy(self, out: np.ndarray | None = None) -> np.ndarray:
        """Waits for it, and on a discrete GPU for nothing later. `out` is a contiguous array to fill."""
        if out is not None and self._out is not None and out is not self._out:
            raise ArgumentError("numpy: out: the download was already given another array to fill")
        host = out if out is not None else self._out if self._out is not None else np.empty(self._shape, self._dtype)
        check_target(host, self._shape, self._dtype)
        if arrival := self._arrival:
            self._stream.use(lambda _: arrival())
        elif pending := self._pending:
            self._stream.use(lambda _: pending(flat_bytes(host)))
        elif self._copy is not None:
            self._copy.numpy(out=host)
        if log := self._stream.debug_log:
            self._stream.use(lambda _: log.report())
        return host
