"""Working out from its first lines how a table of points is written. What could be read in two ways is refused."""

import collections
import contextlib
import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vkcompute._tables import columns, rows
from vkcompute.errors import FormatError

_CELL_ERROR = r"N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?"  # of a spreadsheet, after a #
MISSING = rf"#(?:{_CELL_ERROR})|N/A|n/a|<NA>|NA(?!N)|null|NULL|None|-?nan\(ind\)|-?1\.#(?:QNAN|IND|INF)0*"
COMMENT = rf"(?:#(?!{_CELL_ERROR})|//|%)"
COUNT = re.compile(r"^[ \t]*([0-9]{1,18})[ \t]*$", re.MULTILINE)

_SAMPLE_LINES, _HEADER_LINES = 500, 50
_LONGEST_LINE = 1 << 14
_DELIMITERS = (";", ",", "|", "\t", None)
_VALUE = re.compile(rf"(?i:[-+−]?(?:(?:\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))|{MISSING}")
_GROUPED = re.compile(r"[-+−]?\d{1,3}(?:[ \xa0\u202f'’]\d{3})+(?:[.,]\d+)?")  # as 182 910,89
_COMMENT = re.compile(rf"\s*{COMMENT}+\s*(?:\w+:\s)?")
_RASTERS = {  # what some lines at the top of each start with
    "an ESRI ASCII grid": (r"ncols[ \t\xa0,;]+\d", r"nrows[ \t\xa0,;]+\d"),
    "a GRASS ASCII grid": (r"north:", r"rows:", r"cols:"),
    "a Surfer ASCII grid": (r"DSAA\s*$",),
}
_NAME_THEM = "name the columns in a first line, such as"


class Dialect(NamedTuple):
    layout: rows.Layout
    first_line: int
    decimal_commas: bool
    stated: int | None  # the count of points that a PTS file starts with


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # a comment has none
    values: list[bool]  # which cells are numbers, or stand for a missing one


@dataclass(frozen=True)
class Top:
    """The first lines of a table: those above its points, and those of its points that have the usual width."""

    path: Path
    head: list[Row]
    body: list[Row]
    first_line: int
    width: int
    delimiter: str | None

    def names(self, row: Row, units: bool = False) -> list[str]:
        return _names(row, self.delimiter, units)

    def fits(self, names: Sequence[str]) -> bool:
        return len(names) >= self.width and not any(names[self.width :])

    def misfit(self, row: Row) -> FormatError:
        hint = "; with decimal commas, part the columns by semicolons" if self.delimiter == "," else ""
        counts = f"names {len(self.names(row))} columns, and the lines below have {self.width}"
        return FormatError(f"{self.path}, line {row.line}: {counts}{hint}")

    def numeric(self) -> list[int]:
        return [at for at, column in enumerate(zip(*(row.values for row in self.body), strict=True)) if any(column)]

    def unnamed(self, least: int) -> list[int]:
        """The columns of numbers, for a table with no names whose coordinates are taken to come first."""
        body, numeric = self.body, self.numeric()
        where, shown = f"{self.path}, line {body[0].line}", f"{body[0].text.strip()!r:.80}"
        if len(numeric) < least:
            raise FormatError(f"{where}: expected at least {least} numbers, got {shown}")
        if len(numeric) > least and _may_number_points(body, *numeric[:2]):
            raise FormatError(
                f"{where}: the first column of numbers may be x or the points' numbers; {_NAME_THEM} "
                "x,y,z,… or id,x,y,z,… or, for a surveyor's PNEZD, id,northing,easting,z,note"
            )
        if self.delimiter == "," and len(numeric) >= 6 and not any(re.search('[."]', row.text) for row in body):
            raise FormatError(
                f"{where}: the commas in {shown} may part columns or decimals; "
                f"part the columns by semicolons, or {_NAME_THEM} x,y,z,r,g,b"
            )
        return numeric

    def dialect(self, wanted: Sequence[int]) -> Dialect:
        layout = rows.Layout(wanted, self.width, self.delimiter)
        count = COUNT.fullmatch(self.head[-1].text) if self.head else None
        commas = _has_decimal_commas(self.body, layout, self.path)
        return Dialect(layout, self.first_line, commas, int(count[1]) if count else None)


def top_of(text: str, path: Path, expected: str, least: int, is_header: Callable[[list[str]], bool]) -> Top:
    """A point has at least `least` columns, which `expected` puts in words. `is_header` knows their names."""
    lines = (pair for block in rows.blocks(text) for pair in zip(*block, strict=True) if pair[1].strip())
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    _refuse_rasters("\n".join(line for _, line in sample[:12]), path)
    splits = {delimiter: [_row(*pair, delimiter) for pair in sample] for delimiter in _DELIMITERS}
    delimiter = _delimiter(splits, least, is_header)
    table, (width, _) = splits[delimiter], _usual_width(splits[delimiter])
    start = _start(table, width, lambda row: is_header(_names(row, delimiter)))
    if start is None:
        raise FormatError(f"{path}: has no points; expected {expected} on each line")
    first = table[start]
    if width < least:
        raise FormatError(f"{path}, line {first.line}: expected {expected}, got {first.text.strip()!r:.80}")
    body = [row for row in table[start:] if len(row.cells) == width]
    if not body:
        raise FormatError(f"{path}, line {first.line}: expected {width} columns, got {first.text.strip()!r:.80}")
    return Top(path, table[:start], body, first.line, width, delimiter)


def hash_in_text(delimiter: str) -> str:
    """The pattern of a # that is part of a field, as in "Well #3", and starts no comment."""
    return rf"#(?! )(?=.*{re.escape(delimiter)})"


def _refuse_rasters(head: str, path: Path) -> None:
    for kind, starts in _RASTERS.items():
        if all(re.search(rf"^[ \t]*{start}", head, re.IGNORECASE | re.MULTILINE) for start in starts):
            raise FormatError(
                f"{path}: is {kind}, and not a table of points; "
                "convert it to x, y and z first, as with `gdal_translate -of XYZ`"
            )


def _may_number_points(body: list[Row], first: int, second: int) -> bool:
    """Whole numbers that seldom repeat, and that either run one way or stand beside a column with fractions."""
    numbers, beside = _finite(body, first), _finite(body, second)
    if not all(number.is_integer() for number in numbers) or 4 * len(set(numbers)) <= 3 * len(numbers):
        return False
    rises = sum(after > before for before, after in itertools.pairwise(numbers))
    in_order = len(numbers) > 2 and 10 * min(rises, len(numbers) - 1 - rises) < len(numbers) - 1
    return in_order or not all(number.is_integer() for number in beside)


def _finite(body: list[Row], at: int) -> list[float]:
    numbers = []
    for row in body:
        with contextlib.suppress(ValueError):
            numbers.append(float(row.cells[at].replace(",", ".").replace("−", "-")))
    return list(filter(math.isfinite, numbers))


def _row(line: int, text: str, delimiter: str | None) -> Row:
    text = text[:_LONGEST_LINE]
    remark = rf"\s(?!{hash_in_text(delimiter)})" if delimiter else r"\s"
    cells = [] if _COMMENT.match(text) else rows.cells(re.sub(rf"{remark}#(?!{_CELL_ERROR}).*", "", text), delimiter)
    may_group = delimiter != ","  # where "1,5 200,5" would pass for three numbers
    values = [bool(_VALUE.fullmatch(cell) or (may_group and _GROUPED.fullmatch(cell))) for cell in cells]
    return Row(line, text, cells, values)


def _delimiter(splits: dict[str | None, list[Row]], least: int, is_header: Callable[[list[str]], bool]) -> str | None:
    """The mark that parts both the names and the points, or else the one that finds the most numbers."""
    for mark in filter(None, splits):
        width, _ = _usual_width(splits[mark])
        if any(len(row.cells) == width > 1 and is_header(_names(row, mark)) for row in splits[mark][:_HEADER_LINES]):
            return mark
    best = max(splits, key=lambda each: _usual_width(splits[each])[1])
    return "\t" if best is None and _spaces_are_text(splits["\t"], splits[None], least) else best


def _spaces_are_text(by_tabs: list[Row], by_spaces: list[Row], least: int) -> bool:
    """Whether tabs alone give all the points, and spaces would only cut up a label such as "Zone 1", or a number."""
    width, spaced = _usual_width(by_tabs)[0], _usual_width(by_spaces)[0]
    points = [row for row in by_tabs if len(row.cells) == width and sum(row.values) >= least]
    texts = (cell for row in points for cell, is_value in zip(row.cells, row.values, strict=True) if not is_value)
    return len(points) >= sum(len(row.cells) == spaced and sum(row.values) >= least for row in by_spaces) > 0 and all(
        sum(bool(_VALUE.fullmatch(word)) for word in text.split()) < 2 for text in texts
    )


def _usual_width(table: list[Row]) -> tuple[int, int]:
    """The width whose rows hold the most numbers, and how many they hold."""
    numbers = collections.Counter({0: 0})
    for row in table:
        numbers[len(row.cells)] += sum(row.values)
    return numbers.most_common(1)[0]


def _start(table: list[Row], width: int, is_header: Callable[[Row], bool]) -> int | None:
    """The first point. Above the columns' names anything goes; elsewhere, what may be a mistyped point is no title."""
    above = next((at for at, row in enumerate(table) if len(row.cells) == width and sum(row.values) >= 3), len(table))
    if above + 1 < len(table) and sum(table[above].values) < sum(table[above + 1].values):
        above += 1  # names may be numbers, such as years
    titles = max((at for at, row in enumerate(table[:above]) if row.cells and is_header(row)), default=-1)
    enough = 1 if titles >= 0 or width == 2 else 2  # numbers in a row
    for at, row in enumerate(table[titles + 1 :], titles + 1):
        is_point = row.values[:1] == [True] or (len(row.cells) == width and sum(row.values) >= enough)
        if is_point and not (width > 1 and COUNT.fullmatch(row.text)) and not _numbers_columns(table, at):
            return at
    return None


def _numbers_columns(table: list[Row], at: int) -> bool:
    """Whether this is the line "0,1,2" that pandas writes over columns with no names."""
    has_index = not table[at].cells[0]
    cells = table[at].cells[has_index:]
    if at or len(table) < 2 or cells != list(map(str, range(len(cells)))):
        return False
    return has_index or ("," in table[0].text and all("." in cell for cell in table[1].cells))


def _names(row: Row, delimiter: str | None, units: bool = False) -> list[str]:
    """Units in brackets are dropped, unless they are asked for and something other than spaces parts the names."""
    text = row.text if row.cells else _COMMENT.sub("", row.text, 1)
    bare = columns.without_units(text)
    if not row.cells:
        delimiter = next((mark for mark in _DELIMITERS if mark and mark in bare), None)
    return rows.cells(text if units and delimiter else bare, delimiter)


def _has_decimal_commas(body: list[Row], layout: rows.Layout, path: Path) -> bool:
    cells = [(row.line, row.cells[at]) for row in body for at in layout.columns if at < len(row.cells)]
    commas, points = ([(line, cell) for line, cell in cells if mark in cell] for mark in ",.")
    whole = any(re.fullmatch("-?[0-9]+", cell) and cell != "0" for _, cell in cells)
    numbers = (cell for row in body for cell in itertools.compress(row.cells, row.values))
    if commas and not points and whole:
        _refuse_thousands(commas, "comma", "use a point or none", path)
    if points and ((whole and layout.delimiter == ";") or any("," in cell for cell in numbers)):
        _refuse_thousands(points, "point", "save the numbers with no separators of thousands", path)
    return bool(commas) and not points


def _refuse_thousands(cells: list[tuple[int, str]], mark: str, fix: str, path: Path) -> None:
    if all(re.fullmatch("-?[1-9][0-9]{0,2}[.,][0-9]{3}", cell) for _, cell in cells):
        line, cell = cells[0]
        raise FormatError(f"{path}, line {line}: the {mark} in {cell} may mark decimals or thousands; {fix}")
