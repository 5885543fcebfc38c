"""Reading an array back while the device goes on with later calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vkcompute.errors import ArgumentError

if TYPE_CHECKING:
    from vkcompute.runtime.array import Array

_LARGEST_STAGED = 256 << 20  # since staging memory is pinned, and kept for the next download


def host_target(out: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`out`, if a download can fill it, or else a new array."""
    if out is None:
        return np.empty(shape, dtype)
    is_like = isinstance(out, np.ndarray) and (out.shape, out.dtype) == (shape, dtype)
    if not (is_like and out.flags.c_contiguous and out.flags.writeable):
        raise ArgumentError(f"numpy: out: expected a writable, contiguous {dtype} array of {shape}")
    return out


class Download:
    """What an array held when `Array.download` was called, on its way to the host."""

    def __init__(self, array: Array) -> None:
        self._stream, self._shape, self._dtype = array.device._stream, array.shape, array.dtype
        self._stream.refuse_if_recording("read an array")
        array._owner()
        is_staged = 0 < array.nbytes <= _LARGEST_STAGED
        self._pending = self._stream.use(lambda backend: backend.start_read(array._region)) if is_staged else None
        self._copy = None if self._pending else array.copy()

    def numpy(self, out: np.ndarray | None = None) -> np.ndarray:
        """Waits for it, and on a discrete GPU for nothing later. `out` is a contiguous array to fill."""
        host = host_target(out, self._shape, self._dtype)
        if self._copy is not None:
            self._copy.numpy(out=host)
        elif pending := self._pending:
            self._stream.use(lambda _: pending(np.asarray(host).reshape(-1).view(np.uint8)))
        return host
