"""Estimates as CSV and in GSLIB's format. NumPy's `savetxt` runs Python code for each row, and writes NaN as nan."""

import contextlib
import csv
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vkcompute.formats.gis.layers import Box, Layers, Put, one_line
from vkcompute.formats.tables import rows


def size(layers: Layers) -> int:
    """The least: a digit for each coordinate, and what ends each column."""
    return math.prod(layers.shape) * (2 * len(layers.axes) + len(layers.arrays))


def writing_csv(layers: Layers, path: Path) -> contextlib.AbstractContextManager[Put]:
    header = io.StringIO()
    names = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in _names(layers)]  # no formula
    csv.writer(header, lineterminator="\n").writerow(names)
    return _writing(layers, path, header.getvalue(), b",", b"")


def writing_gslib(layers: Layers, path: Path) -> contextlib.AbstractContextManager[Put]:
    title = one_line(layers.title) or "Estimates"
    if not isinstance(layers.where, np.ndarray):
        axes = zip(layers.axes, layers.grid.shape, layers.grid.origin, layers.grid.cell, strict=True)
        title += "".join(f"; n{axis}={n} {axis}mn={low:.15g} {axis}siz={size:.15g}" for axis, n, low, size in axes)
    names = _names(layers)
    return _writing(layers, path, "\n".join([title, str(len(names)), *names, ""]), b" ", b"1E31")


def _names(layers: Layers) -> list[str]:
    return [*layers.axes, *map(one_line, layers.arrays)]


@contextlib.contextmanager
def _writing(layers: Layers, path: Path, header: str, delimiter: bytes, empty: bytes) -> Iterator[Put]:
    def put(box: Box, arrays: Sequence[np.ndarray]) -> None:
        columns = [layers.points(box), *(array.ravel() for array in arrays)]
        for part in rows.slices(len(columns[0])):
            file.write(rows.filled(template, np.column_stack([each[part] for each in columns])).replace(b"nan", empty))

    template = delimiter.join([b"%.15g"] * len(layers.axes) + [b"%.10g"] * len(layers.arrays)) + b"\n"
    with path.open("wb") as file:
        file.write(header.encode())
        yield put
