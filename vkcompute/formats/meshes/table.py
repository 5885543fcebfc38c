"""Points in a table of text: XYZ, CSV, PTS and their like. `formats.tables` says why our code reads it."""

from pathlib import Path

from vkcompute.errors import ArgumentError, FormatError
from vkcompute.formats.meshes.cloud import Cloud, are_unit, cloud_of
from vkcompute.formats.tables import body, columns
from vkcompute.formats.tables.options import Options
from vkcompute.formats.tables.table import Table, read_text


def read(path: Path, options: Options) -> Cloud:
    table = Table(read_text(path, options.skip_rows), path, options, 3, lambda names: columns.find(names)[:3])
    named = columns.find(options.names) if options.names else _named(table)
    if options.names and not named:
        raise ArgumentError(f"names: expected x, y and z among them, got {', '.join(options.names):.80}")
    unnamed = [] if named else table.unnamed(3)
    numbers = body.read(table, named or unnamed[: 6 if len(unnamed) >= 6 else 3])
    normals = numbers[:, 3:] if named or are_unit(numbers[:, 3:]) else None
    return cloud_of(numbers[:, :3], normals, table.doubts.messages())


def _named(table: Table) -> list[int]:
    """The columns that a line above the points names, or none. In a comment, names count only if they fit."""
    unknown, width = None, table.width
    for row in reversed(table.head):
        names, where = table.names(row), table.where(row)
        if names[:4] == ["", "0", "1", "2"] and len(names) == width:
            return [1, 2, 3]
        found = columns.find(names)
        if found and table.fits(names):
            return found
        if found and row.cells:
            raise table.misfit(row)
        if len(names) == width and sum(map(columns.is_angle, names)) > 1:
            raise FormatError(f"{where}: has longitude and latitude; project the points to x, y and z in one unit")
        is_header = row.cells and width > 3 and not row.numbers
        if len(names) == width and (sum(map(columns.names_an_axis, names)) > 1 or is_header):
            unknown = f"{where}: expected columns named x, y and z, got {row.text.strip()!r:.80}"
    if unknown:
        raise FormatError(f"{unknown}; rename them{table.options.advice(names='x,y,z,…')}")
    return []
