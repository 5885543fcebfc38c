"""Points in a table of text: XYZ, CSV, PTS and their like."""

import dataclasses
from pathlib import Path

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.meshes.cloud import Cloud, are_unit, cloud_of
from vkcompute.formats.tables import body, columns, dialect, records


def read(path: Path) -> Cloud:
    text = records.with_plain_newlines(files.read_text(path).rstrip("\0\x1a"))
    top = dialect.top_of(text, path, "x, y and z", 3, lambda names: bool(columns.find(names)))
    named = _named(top, path)
    unnamed = [] if named else top.unnamed(3, lambda names: columns.find(names)[:3])
    table = body.read(top.dialect(named or unnamed[: 6 if len(unnamed) >= 6 else 3]), path)
    cloud = cloud_of(table[:, :3], table[:, 3:] if named or are_unit(table[:, 3:]) else None)
    return dataclasses.replace(cloud, notes=top.doubts.messages())


def _named(top: dialect.Top, path: Path) -> list[int]:
    """The columns that a line above the points names, or none. In a comment, names count only if they fit."""
    unknown, width = None, top.width
    for row in reversed(top.head):
        names, where = top.names(row), f"{path}, line {row.line}"
        if names[:4] == ["", "0", "1", "2"] and len(names) == width:
            return [1, 2, 3]
        found = columns.find(names)
        if found and top.fits(names):
            return found
        if found and row.cells:
            raise top.misfit(row)
        if len(names) == width and sum(map(columns.is_angle, names)) > 1:
            raise FormatError(f"{where}: has longitude and latitude; project the points to x, y and z in one unit")
        is_header = row.cells and width > 3 and not any(row.values)
        if len(names) == width and (sum(map(columns.names_an_axis, names)) > 1 or is_header):
            unknown = f"{where}: expected columns named x, y and z, got {row.text.strip()!r:.80}"
    if unknown:
        raise FormatError(unknown)
    return []
