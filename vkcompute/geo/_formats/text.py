"""Estimates as CSV and in GSLIB's format."""

import csv
import io
from pathlib import Path

import numpy as np

from vkcompute._tables import rows
from vkcompute.geo._formats.layers import Layers, one_line


def write_csv(layers: Layers, path: Path) -> None:
    header = io.StringIO()
    names = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in _names(layers)]  # no formula
    csv.writer(header, lineterminator="\n").writerow(names)
    _write(layers, path, header.getvalue(), b",", b"")


def write_gslib(layers: Layers, path: Path) -> None:
    title = one_line(layers.title) or "Estimates"
    if not isinstance(layers.where, np.ndarray):
        axes = zip(layers.axes, layers.grid.shape, layers.grid.origin, layers.grid.cell, strict=True)
        title += "".join(f"; n{axis}={n} {axis}mn={low:.15g} {axis}siz={size:.15g}" for axis, n, low, size in axes)
    names = _names(layers)
    _write(layers, path, "\n".join([title, str(len(names)), *names, ""]), b" ", b"1E31")


def _names(layers: Layers) -> list[str]:
    return [*layers.axes, *map(one_line, layers.arrays)]


def _write(layers: Layers, path: Path, header: str, delimiter: bytes, empty: bytes) -> None:
    template = delimiter.join([b"%.15g"] * len(layers.axes) + [b"%.10g"] * len(layers.arrays)) + b"\n"
    with path.open("wb") as file:
        file.write(header.encode())
        for table in layers.tables():
            file.write(rows.filled(template, table).replace(b"nan", empty))
