"""Where the parts of a surface wait for their file, whose header needs the counts of them all."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute.base import files
from vkcompute.base.overlap import behind
from vkcompute.formats.meshes.surface import Part, Surface
from vkcompute.mesh._cubes import check_count
from vkcompute.mesh._types import Mesh
from vkcompute.mesh.host import Keep
from vkcompute.mesh.io import writer_of

_HELD_BYTES = 256 << 20  # past which parts go to disk


class Spool:
    """Takes parts in any order. A surface that its file cannot hold is refused as soon as that shows."""

    def __init__(self, target: Path) -> None:
        self._target, self._writer = target, writer_of(target)
        self._held: dict[int, Part] = {}
        self._stored: dict[int, list[tuple[int, int, np.dtype]]] = {}  # where each array starts and ends
        self._vertices = self._triangles = self._nbytes = self.skipped_cells = 0
        self._file: BinaryIO | None = None
        self._map = np.empty(0, np.uint8)

    @contextlib.contextmanager
    def filling(self) -> Iterator[Keep]:
        """A part is stored while the next is made."""
        try:
            with behind(self._keep) as keep:
                yield keep
            if self._file:
                with files.writing(self._target):
                    self._file.flush()
                    self._map = np.memmap(self._file, mode="r")  # which keeps the file's content
        finally:
            if self._file:
                with contextlib.suppress(OSError):
                    self._file.close()

    def surface(self) -> Surface:
        parts = self._held | {
            first: Part(*(np.asarray(self._map[start:end]).view(dtype).reshape(-1, 3) for start, end, dtype in places))
            for first, places in self._stored.items()
        }
        return Surface([parts[first] for first in sorted(parts)])

    def _keep(self, first: int, mesh: Mesh) -> None:
        part = Part(mesh.vertices, mesh.faces, mesh.normals)
        self._vertices, self._triangles = self._vertices + len(part.vertices), self._triangles + len(part.faces)
        self._nbytes += (nbytes := sum(array.nbytes for array in part))
        self.skipped_cells += mesh.skipped_cells
        check_count(self._vertices)
        self._writer.check(self._target, self._vertices, self._triangles, has_normals=True)
        if self._nbytes <= _HELD_BYTES or not nbytes:
            self._held[first] = part
            return
        with files.writing(self._target):
            file = self._file = self._file or files.spool_for(self._target)
            self._stored[first] = []
            for array in part:
                self._stored[first].append((file.tell(), file.tell() + array.nbytes, array.dtype))
                file.write(np.ascontiguousarray(array).data)
