"""A grid of estimates in VTK's legacy binary format, as the cells of structured points."""

import urllib.parse
from pathlib import Path

from vkcompute.geo._formats.layers import Layers, one_line


def write(layers: Layers, path: Path) -> None:
    grid, flat = layers.grid, 3 - len(layers.axes)
    cells = next(iter(layers.arrays.values())).size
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
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        for name, array in layers.arrays.items():
            file.write(
                f"{urllib.parse.quote(name, safe='()[]/')} 1 {cells} double\n".encode()
            )  # VTK undoes the quoting
            file.write(array.T.astype(">f8", order="C").data)
            file.write(b"\n")
