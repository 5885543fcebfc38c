"""A grid of estimates in VTK's legacy binary format, as the cells of structured points.

meshio writes only unstructured grids, which list every corner of every cell.
"""

import contextlib
import math
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vkcompute.base import files
from vkcompute.formats.gis.layers import Box, Layers, Put, one_line


def size(layers: Layers) -> int:
    return 8 * len(layers.arrays) * math.prod(layers.shape)


@contextlib.contextmanager
def writing(layers: Layers, path: Path) -> Iterator[Put]:
    def put(box: Box, arrays: Sequence[np.ndarray]) -> None:
        for start, array in zip(starts, arrays, strict=True):
            file.seek(start + 8 * int(np.ravel_multi_index([span.start for span in box], layers.shape)))
            file.write(array.astype(">f8", order="C").data)

    grid, flat = layers.grid, 3 - len(layers.axes)
    cells = math.prod(layers.shape)
    header = (
        "# vtk DataFile Version 3.0",
        one_line(layers.title).encode("ascii", "replace").decode()[:250] or "Estimates",
        "BINARY",
        "DATASET STRUCTURED_POINTS",
        "DIMENSIONS {} {} {}".format(*(count + 1 for count in grid.shape), *[1] * flat),
        "ORIGIN {} {} {}".format(*layers.corner, *[0] * flat),
        "SPACING {} {} {}".format(*grid.cell, *[1] * flat),
        f"CELL_DATA {cells}",
        f"FIELD estimates {len(layers.arrays)}\n",
    )
    starts: list[int] = []
    with files.in_any_order(path) as file:
        file.write("\n".join(header).encode())
        for name in layers.arrays:
            quoted = urllib.parse.quote(name, safe="()[]/")  # VTK undoes that
            file.write(f"{quoted} 1 {cells} double\n".encode())
            starts.append(file.tell())
            file.seek(starts[-1] + 8 * cells)
            file.write(b"\n")
        yield put
