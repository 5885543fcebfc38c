"""Reading an array back while the device goes on with later calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vkcompute.errors import ArgumentError

if TYPE_CHECKING:
    from vkcompute.runtime.array import Array

_LARGEST_STAGED = 256 << 20  # since staging memory is pinned, and kept for the next download


class Download:
    """What an array held when `Array.download` was called, on its way to the host."""

    def __init__(self, array: Array) -> None:
        self._stream, self._shape, self._dtype = array.device._stream, array.shape, array.dtype
        self._stream.refuse_if_recording("read an array")
        array._owner()
        is_staged = 0 < array.nbytes <= _LARGEST_STAGED
        self._arrival = self._stream.use(lambda backend: backend.start_read(array._region)) if is_staged else None
        self._copy = None if self._arrival else array.copy()

    def numpy(self, out: np.ndarray | None = None) -> np.ndarray:
        """Waits for it, and on a discrete GPU for nothing later. `out` is a contiguous array to fill."""
        host = np.empty(self._shape, self._dtype) if out is None else out
        is_like = isinstance(host, np.ndarray) and (host.shape, host.dtype) == (self._shape, self._dtype)
        if not (is_like and host.flags.c_contiguous and host.flags.writeable):
            raise ArgumentError(f"numpy: out: expected a writable, contiguous {self._dtype} array of {self._shape}")
        if self._copy is not None:
            self._copy.numpy(out=host)
        elif arrival := self._arrival:
            self._stream.use(lambda _: arrival(np.asarray(host).reshape(-1).view(np.uint8)))
        return host
