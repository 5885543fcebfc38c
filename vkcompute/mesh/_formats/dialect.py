"""Working out from its first lines how a table of points is written. What could be read in two ways is refused."""

import collections
import itertools
import re
from pathlib import Path
from typing import NamedTuple

from vkcompute.errors import FormatError
from vkcompute.mesh._formats import columns, rows

_CELL_ERROR = r"N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?"  # of a spreadsheet, after a #
MISSING = rf"#(?:{_CELL_ERROR})|N/A|n/a|<NA>|NA(?!N)|null|NULL|None|-?nan\(ind\)|-?1\.#(?:QNAN|IND|INF)0*"
COMMENT = rf"(?:#(?!{_CELL_ERROR})|//|%)"
COUNT = re.compile(r"^[ \t]*([0-9]{1,18})[ \t]*$", re.MULTILINE)

_SAMPLE_LINES = 500
_LONGEST_LINE = 1 << 14
_DELIMITERS = (";", ",", "|", "\t", None)
_VALUE = re.compile(rf"(?i:[-+−]?(?:(?:\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))|{MISSING}")
_COMMENT = re.compile(rf"\s*{COMMENT}+\s*(?:\w+:\s)?")
_NAME_THEM = "name the columns in a first line, such as"


class Dialect(NamedTuple):
    layout: rows.Layout  # of the coordinates, then of what may be normals
    first_line: int
    is_named: bool
    decimal_commas: bool
    stated: int | None  # the count of points that a PTS file starts with


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # a comment has none
    values: list[bool]  # which cells are numbers, or stand for a missing one


def dialect_of(text: str, path: Path) -> Dialect:
    lines = (pair for block in rows.blocks(text) for pair in zip(*block, strict=True) if pair[1].strip())
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    splits = {delimiter: [_row(*pair, delimiter) for pair in sample] for delimiter in _DELIMITERS}
    delimiter = max(splits, key=lambda each: _usual_width(splits[each])[1])
    table, (width, _) = splits[delimiter], _usual_width(splits[delimiter])
    start = _start(table, width, delimiter, path)
    head, body = table[:start], [row for row in table[start:] if len(row.cells) == width] or table[start : start + 1]
    named = _named(head, width, delimiter, path)
    layout = rows.Layout(named or _unnamed(body, delimiter, path), width, delimiter)
    count = COUNT.fullmatch(head[-1].text) if head else None
    commas = _has_decimal_commas(body, layout, path)
    return Dialect(layout, table[start].line, bool(named), commas, int(count[1]) if count else None)


def _row(line: int, text: str, delimiter: str | None) -> Row:
    text = text[:_LONGEST_LINE]
    cells = [] if _COMMENT.match(text) else rows.cells(re.sub(rf"\s#(?!{_CELL_ERROR}).*", "", text), delimiter)
    return Row(line, text, cells, [bool(_VALUE.fullmatch(cell)) for cell in cells])


def _usual_width(table: list[Row]) -> tuple[int, int]:
    """The width whose rows hold the most numbers, and how many they hold."""
    numbers = collections.Counter({0: 0})
    for row in table:
        numbers[len(row.cells)] += sum(row.values)
    return numbers.most_common(1)[0]


def _start(table: list[Row], width: int, delimiter: str | None, path: Path) -> int:
    """The first point. Above the columns' names anything goes; elsewhere, what may be a mistyped point is no title."""
    above = itertools.takewhile(lambda row: len(row.cells) != width or sum(row.values) < 3, table)
    titles = max((at for at, row in enumerate(above) if row.cells and columns.find(_names(row, delimiter))), default=-1)
    for at, row in enumerate(table):
        is_point = row.values[:1] == [True] or (len(row.cells) == width and sum(row.values) >= 2)
        if (
            at > titles
            and is_point
            and not (width > 1 and COUNT.fullmatch(row.text))
            and not _numbers_columns(table, at)
        ):
            if width < 3:
                raise FormatError(f"{path}, line {row.line}: expected x, y and z, got {row.text.strip()!r:.80}")
            return at
    raise FormatError(f"{path}: has no points; expected x, y and z on each line")


def _numbers_columns(table: list[Row], at: int) -> bool:
    """Whether this is the line "0,1,2" that pandas writes over columns with no names."""
    has_index = not table[at].cells[0]
    cells = table[at].cells[has_index:]
    if at or len(table) < 2 or cells != list(map(str, range(len(cells)))):
        return False
    return has_index or ("," in table[0].text and all("." in cell for cell in table[1].cells))


def _names(row: Row, delimiter: str | None) -> list[str]:
    if row.cells:
        return rows.cells(columns.without_units(row.text), delimiter)
    text = columns.without_units(_COMMENT.sub("", row.text, 1))
    return rows.cells(text, next((mark for mark in _DELIMITERS if mark and mark in text), None))


def _named(head: list[Row], width: int, delimiter: str | None, path: Path) -> list[int]:
    """The columns that a line above the points names, or none. In a comment, names count only if they fit."""
    unknown = None
    for row in reversed(head):
        names, where = _names(row, delimiter), f"{path}, line {row.line}"
        if names[:4] == ["", "0", "1", "2"] and len(names) == width:
            return [1, 2, 3]
        found = columns.find(names)
        if found and (len(names) == width or (len(names) > width and not any(names[width:]))):
            return found
        if found and row.cells:
            hint = "; with decimal commas, part the columns by semicolons" if delimiter == "," else ""
            raise FormatError(f"{where}: names {len(names)} columns, and the lines below have {width}{hint}")
        if len(names) == width and sum(map(columns.is_angle, names)) > 1:
            raise FormatError(f"{where}: has longitude and latitude; project the points to x, y and z in one unit")
        is_header = row.cells and width > 3 and not any(row.values)
        if len(names) == width and (sum(map(columns.names_an_axis, names)) > 1 or is_header):
            unknown = f"{where}: expected columns named x, y and z, got {row.text.strip()!r:.80}"
    if unknown:
        raise FormatError(unknown)
    return []


def _unnamed(body: list[Row], delimiter: str | None, path: Path) -> list[int]:
    """The first three columns of numbers, and the next three if there are as many."""
    where, shown = f"{path}, line {body[0].line}", f"{body[0].text.strip()!r:.80}"
    numeric = [at for at, column in enumerate(zip(*(row.values for row in body), strict=True)) if any(column)]
    if len(numeric) < 3:
        raise FormatError(f"{where}: expected three numbers for x, y and z, got {shown}")
    first = [int(cell) for row in body if re.fullmatch("[0-9]{1,18}", cell := row.cells[numeric[0]])]
    if len(numeric) > 3 and len(first) == len(body) > 2 and first == list(range(first[0], first[0] + len(first))):
        raise FormatError(f"{where}: the first column may be x or the points' numbers; {_NAME_THEM} id x y z")
    if delimiter == "," and len(numeric) >= 6 and not any(re.search('[."]', row.text) for row in body):
        raise FormatError(
            f"{where}: the commas in {shown} may part columns or decimals; "
            f"part the columns by semicolons, or {_NAME_THEM} x,y,z,r,g,b"
        )
    return numeric[: 6 if len(numeric) >= 6 else 3]


def _has_decimal_commas(body: list[Row], layout: rows.Layout, path: Path) -> bool:
    cells = [(row.line, row.cells[at]) for row in body for at in layout.columns if at < len(row.cells)]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if not commas or any("." in cell for _, cell in cells):
        return False
    whole = [cell for _, cell in cells if re.fullmatch("-?[0-9]+", cell) and cell != "0"]
    if whole and all(re.fullmatch("-?[1-9][0-9]{0,2},[0-9]{3}", cell) for _, cell in commas):
        line, cell = commas[0]
        raise FormatError(
            f"{path}, line {line}: the comma in {cell} may mark decimals or thousands; use a point or none"
        )
    return True
