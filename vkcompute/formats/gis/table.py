"""Samples in a table of text: CSV, XYZ, GSLIB and their like. `formats.tables` says why our code reads it."""

import itertools
import re
from pathlib import Path

from vkcompute.formats.gis.source import Source, find_plane, is_angle
from vkcompute.formats.tables import body, columns, rows
from vkcompute.formats.tables.options import Options
from vkcompute.formats.tables.table import Table, read_text

_GSLIB_COUNT = re.compile(r"\s*([0-9]{1,4})(?:\s+[-+.\deE]+)*\s*")  # a grid's sizes may follow
_TITLE_LINES = 10
_NUMBER = re.compile(r"[-+]?[.\d][-+.,\deE]*")


def read(path: Path, options: Options) -> Source:
    gslib_names, text = _gslib_header(read_text(path, options.skip_rows))
    names = options.names or gslib_names
    table = Table(text, path, options._replace(names=tuple(names)), 2, find_plane)
    names = names or _header(table)
    numeric = [at for at in table.numeric() if not (names and _is_text(table, at))]
    hints_at_axes = any(columns.names_an_axis(name) or is_angle(name) for name in names[:2])
    by_place = not names or (table.width <= 3 and len(numeric) >= 2 and not hints_at_axes)
    return Source(
        path,
        names or [str(at + 1) for at in range(table.width)],
        numeric,
        lambda wanted: body.read(table, wanted),
        (lambda needed: table.unnamed(min(needed, max(len(numeric), 2)))) if by_place else None,
        is_named=bool(names),
        notes=table.doubts.messages,
    )


def _gslib_header(text: str) -> tuple[list[str], str]:
    """The names under a title and their count, and the text with those lines blank. Other tables have no such names."""
    _, lines = next(rows.blocks(text), (None, []))
    start = next((at for at, line in enumerate(lines[1:_TITLE_LINES], 2) if _GSLIB_COUNT.fullmatch(line)), 0)
    stated = _GSLIB_COUNT.fullmatch(lines[start - 1]) if start else None
    count = int(stated[1]) if stated else 0
    named = list(itertools.islice(((at, line) for at, line in enumerate(lines[start:], start) if line.strip()), count))
    for _, name in named:
        numbers = [bool(_NUMBER.fullmatch(word)) for word in re.split(r"[\s,;|]+", name.strip())]
        if all(numbers) or (numbers[0] and sum(numbers) > 1) or sum(numbers) > 2:
            return [], text
    are_rows = all(len(_NUMBER.findall(name)) >= 2 and len(name.split()) == count for _, name in named)
    if not 2 <= count == len(named) or (are_rows and len(lines[start - 1].split()) == count):
        return [], text
    end = named[-1][0] + 1
    length = sum(map(len, text[: sum(map(len, lines[:end])) + 2 * end].splitlines(keepends=True)[:end]))
    return [name.strip() for _, name in named], "\n" * end + text[length:]


def _is_text(table: Table, at: int) -> bool:
    filled = [row.values[at] for row in table.body if row.cells[at]]
    return 2 * sum(filled) < len(filled)


def _header(table: Table) -> list[str]:
    """The line that names the coordinates, or else the first that fits. A comment counts only in the first way."""
    for row in reversed(table.head):
        if find_plane(names := table.names(row, units=True)):
            if table.fits(names):
                return names[: table.width]
            if row.cells:
                raise table.misfit(row)
    lines = [table.names(row, units=True) for row in table.head if row.cells]
    return next((names[: table.width] for names in lines if table.fits(names) and sum(map(bool, names)) > 1), [])
