"""Samples in a table of text: CSV, XYZ, GSLIB and their like."""

import gzip
import itertools
import re
from pathlib import Path

from vkcompute.base import files
from vkcompute.base.arguments import check_memory
from vkcompute.base.libraries import decoding
from vkcompute.errors import FormatError
from vkcompute.formats.gis.source import Source, find_plane, is_angle
from vkcompute.formats.tables import body, columns, dialect, notes, records, rows

_GSLIB_COUNT = re.compile(r"\s*([0-9]{1,4})(?:\s+[-+.\deE]+)*\s*")  # a grid's sizes may follow
_TITLE_LINES = 10
_UNPACKED_AT_ONCE = 16 << 20
_NUMBER = re.compile(r"[-+]?[.\d][-+.,\deE]*")


def read(path: Path) -> Source:
    text = records.with_plain_newlines(_text_of(path).rstrip("\0\x1a"))
    names, text = _gslib_header(text)
    top = dialect.top_of(text, path, "x and y", 2, lambda cells: bool(find_plane(cells)), len(names))
    if names and len(names) != top.width:
        raise FormatError(f"{path}, line 2: states {len(names)} columns, and the lines below have {top.width}")
    for row in top.head if names else ():  # GSLIB has no title or units below its names
        if row.cells:
            top.doubts.add(notes.ABOVE_DATA, row.line)
    names = names or _header(top)
    numeric = [at for at in top.numeric() if not (names and _is_text(top, at))]
    hints_at_axes = any(columns.names_an_axis(name) or is_angle(name) for name in names[:2])
    by_place = not names or (top.width <= 3 and len(numeric) >= 2 and not hints_at_axes)
    return Source(
        path,
        names or [str(at + 1) for at in range(top.width)],
        numeric,
        lambda wanted: body.read(top.dialect(wanted), path),
        (lambda needed: top.unnamed(min(needed, max(len(numeric), 2)), find_plane)) if by_place else None,
        is_named=bool(names),
        notes=top.doubts.messages,
    )


def _text_of(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return files.read_text(path)
    files.check_size(path, copies=files.TEXT_COPIES)
    data = bytearray()
    with files.reading(path) as packed, decoding(path, "packed by gzip"), gzip.open(packed) as file:
        while part := file.read(_UNPACKED_AT_ONCE):  # since gzip states no size past 4 GiB
            data += part
            check_memory(files.TEXT_COPIES * len(data), f"{path}: even a part of its text", "give a smaller one")
    return files.text_of(data, path)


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


def _is_text(top: dialect.Top, at: int) -> bool:
    filled = [row.values[at] for row in top.body if row.cells[at]]
    return 2 * sum(filled) < len(filled)


def _header(top: dialect.Top) -> list[str]:
    """The line that names the coordinates, or else the first that fits. A comment counts only in the first way."""
    for row in reversed(top.head):
        if find_plane(names := top.names(row, units=True)):
            if top.fits(names):
                return names[: top.width]
            if row.cells:
                raise top.misfit(row)
    lines = [top.names(row, units=True) for row in top.head if row.cells]
    return next((names[: top.width] for names in lines if top.fits(names) and sum(map(bool, names)) > 1), [])
