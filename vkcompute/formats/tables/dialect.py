"""Working out from its first lines how a table of points is written. What could be read in two ways is refused."""

import collections
import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from vkcompute.errors import FormatError
from vkcompute.formats.tables import columns, notes, records, rows
from vkcompute.formats.tables.syntax import COMMENT_MARK, COUNT, DITTO, VALUE, Shape

_SAMPLE_LINES, _HEADER_LINES = 500, 50
_SAMPLE_TEXT = re.compile(rf"(?:\s*+[^\n]++){{0,{2 * _SAMPLE_LINES}}}+")  # with room for cells of several lines
_LONGEST_LINE = 1 << 14
_DELIMITERS = (";", ",", "|", "\t", None)
_COMMENT = re.compile(rf"{COMMENT_MARK.pattern}\s*(?:\w+:\s)?")
_UNIT = re.compile(r"(?i)[kcdmuµn]?m|(?:kilo|centi|milli)?met(?:er|re)s?|ft|feet|in|deg(?:rees?)?|°|[(\[].*[)\]]")
_RASTERS = {  # what some lines at the top of each start with
    "an ESRI ASCII grid": (r"ncols[ \t\xa0,;]+\d", r"nrows[ \t\xa0,;]+\d"),
    "a GRASS ASCII grid": (r"north:", r"rows:", r"cols:"),
    "a Surfer ASCII grid": (r"DSAA\s*$",),
}
_NAME_THEM = "name the columns in a first line, such as"


class StatedCount(NamedTuple):
    """The count that a PTS file starts with."""

    points: int
    line: int


class Dialect(NamedTuple):
    text: str  # with one row on each line
    layout: rows.Layout
    shape: Shape
    first_line: int
    decimal_commas: bool
    stated: StatedCount | None
    doubts: notes.Notes


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # a comment has none
    values: list[bool]  # which cells are numbers, or stand for a missing one


@dataclasses.dataclass(frozen=True)
class Top:
    """The first lines of a table: those above its points, and those of its points that have the usual width."""

    path: Path
    head: list[Row]
    body: list[Row]
    first_line: int
    shape: Shape
    text: str  # all of the table, with one row on each line
    doubts: notes.Notes

    @property
    def width(self) -> int:
        return self.shape.width

    @property
    def delimiter(self) -> str | None:
        return self.shape.delimiter

    def names(self, row: Row, units: bool = False) -> list[str]:
        """R's `write.table` quotes the names, and gives none to its first column, which labels the rows in quotes."""
        names = _names(row, self.shape, units)
        is_from_r = len(names) == self.width - 1 and all(each.text.startswith('"') for each in (row, *self.body))
        return ["", *names] if is_from_r and row is self.head[-1] and row.text.count('"') == 2 * len(names) else names

    def fits(self, names: Sequence[str]) -> bool:
        return len(names) >= self.width and not any(names[self.width :])

    def misfit(self, row: Row) -> FormatError:
        hint = "; with decimal commas, part the columns by semicolons" if self.delimiter == "," else ""
        counts = f"names {len(self.names(row))} columns, and the lines below have {self.width}"
        return FormatError(f"{self.path}, line {row.line}: {counts}{hint}")

    def numeric(self) -> list[int]:
        return [at for at, column in enumerate(zip(*(row.values for row in self.body), strict=True)) if any(column)]

    def unnamed(self, least: int, find_axes: Callable[[list[str]], list[int]]) -> list[int]:
        """The columns of numbers, for a table with no names whose coordinates are taken to come first.

        `find_axes` gives the coordinates' places among names. A comment that puts them elsewhere is noted.
        """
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
        for row in self.head:
            if not row.cells and (axes := find_axes(names := self.names(row))):
                are_elsewhere = axes != sorted(axes) or (axes[-1] < self.width and axes != numeric[: len(axes)])
                if are_elsewhere or columns.is_angle(names[axes[0]]):
                    self.doubts.add(notes.UNUSED_NAMES, row.line)
        return numeric

    def dialect(self, wanted: Sequence[int]) -> Dialect:
        layout = rows.Layout(wanted, self.width, self.delimiter)
        count = COUNT.fullmatch(self.head[-1].text) if self.head else None
        commas = _has_decimal_commas(self.body, layout, self.path)
        stated = StatedCount(int(count[1]), self.head[-1].line) if count else None
        return Dialect(self.text, layout, self.shape, self.first_line, commas, stated, self.doubts)


def top_of(
    text: str, path: Path, expected: str, least: int, is_header: Callable[[list[str]], bool], stated_width: int = 0
) -> Top:
    """A point has at least `least` columns, which `expected` puts in words. `is_header` knows their names.

    The text has plain newlines. `stated_width` is the count of columns, if the file gives it apart from a header.
    """
    doubts = notes.Notes(path)
    beginning = next(_SAMPLE_TEXT.finditer(text))[0]
    _refuse_rasters("\n".join(line for _, line in _sample(beginning)[:12]), path)
    shape = _shape(beginning, path, least, is_header, stated_width)
    text = records.one_on_each_line(text, shape, doubts)
    table, width = _rows(text, shape), shape.width
    names_at = _names_place(table, width, lambda row: is_header(_names(row, shape)))
    start = _start(table, width, names_at)
    if start is None:
        raise FormatError(f"{path}: has no points; expected {expected} on each line")
    first = table[start]
    if width < least:
        raise FormatError(f"{path}, line {first.line}: expected {expected}, got {first.text.strip()!r:.80}")
    body = [row for row in table[start:] if len(row.cells) == width]
    if not body:
        raise FormatError(f"{path}, line {first.line}: expected {width} columns, got {first.text.strip()!r:.80}")
    if names_at < 0:
        names_at = _other_names_place(table[:start], shape, is_header)
    _note_possible_rows(table[:start], names_at, shape, doubts)
    return Top(path, table[:start], body, first.line, shape, text, doubts)


def _sample(text: str) -> list[tuple[int, str]]:
    """The first lines that are not blank, with their numbers."""
    lines = (pair for block in rows.blocks(text) for pair in zip(*block, strict=True) if pair[1].strip())
    return [(number, line[:_LONGEST_LINE]) for number, line in itertools.islice(lines, _SAMPLE_LINES)]


def _rows(text: str, shape: Shape) -> list[Row]:
    split = ((number, line, [] if shape.is_comment(line) else shape.cells(line)) for number, line in _sample(text))
    return [Row(number, line, cells, shape.values(cells)) for number, line, cells in split]


def _shape(text: str, path: Path, least: int, is_header: Callable[[list[str]], bool], stated_width: int) -> Shape:
    """Tries each delimiter on the beginning of a table."""
    shapes, splits = {}, {}
    for delimiter in _DELIMITERS:
        shape = Shape(delimiter)
        joined = records.one_on_each_line(text, shape, notes.Notes(path))
        table = _rows(joined, shape)
        if not any(sum(row.values) >= 2 and not is_header(_names(row, shape)) for row in table):
            shape = Shape(delimiter, has_marked_labels=True)
            table = _rows(joined, shape)
        shapes[delimiter], splits[delimiter] = shape, table
    delimiter = _delimiter(splits, least, is_header)
    shape, table = shapes[delimiter], splits[delimiter]
    lines = [row.text for row in table if row.cells and any(row.values)]

    # Ditto marks and labels such as #5 make rows seem short, so the names' count is tried before the usual one.
    headers = (names for row in table[:_HEADER_LINES] if is_header(names := _names(row, shape)))
    named_width = max((at for at, name in enumerate(next(headers, ()), 1) if name), default=0)
    for width in (stated_width or named_width, _usual_width(table)[0]):
        shape = dataclasses.replace(shape, width=width)
        full = [cells for cells in map(shape.cells, lines) if len(cells) == width]
        if 2 * len(full) > len(lines):
            break
    numeric = [at for at, column in enumerate(zip(*full, strict=True)) if _holds_numbers(column, shape)]
    return dataclasses.replace(shape, numeric=numeric)


def _holds_numbers(column: Sequence[str], shape: Shape) -> bool:
    filled = [cell for cell in column if cell not in ("", DITTO)]
    return 4 * sum(shape.values(filled)) > 3 * len(filled)


def _other_names_place(head: list[Row], shape: Shape, is_header: Callable[[list[str]], bool]) -> int:
    """The first line that names the columns in a comment, or by names that are not the coordinates', or -1."""
    for at, row in enumerate(head):
        names = _names(row, shape)
        are_words = shape.delimiter and row.cells and all(names[1:]) and not any(row.values)
        if len(names) == shape.width and (are_words or is_header(names)):
            return at
    return -1


def _note_possible_rows(head: list[Row], names_at: int, shape: Shape, doubts: notes.Notes) -> None:
    """Of the lines above the first point. Above the names few may be rows; below them any may, except the units."""
    for at, row in enumerate(head):
        if at == names_at or COUNT.fullmatch(row.text) or _numbers_columns_beside_index(row):
            continue
        if not row.cells:
            if at > names_at and shape.comment_may_be_row(row.text, is_below_names=names_at >= 0):
                doubts.add(notes.COMMENTED, row.line)
            continue
        if at < names_at:
            may_be_row = len(row.cells) == shape.width and sum(row.values) >= 2
        elif names_at < 0:
            may_be_row = shape.may_be_row(row.cells)
        else:
            is_units = any(map(_UNIT.fullmatch, row.cells[1:])) and not any(row.values)
            may_be_row = not is_units and any(map(str.isalnum, row.text))
        if may_be_row:
            doubts.add(notes.ABOVE_DATA, row.line)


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


def _delimiter(splits: dict[str | None, list[Row]], least: int, is_header: Callable[[list[str]], bool]) -> str | None:
    """The mark that parts both the names and the points, or else the one that finds the most numbers."""
    for mark in filter(None, splits):
        width, _ = _usual_width(splits[mark])
        first = splits[mark][:_HEADER_LINES]
        if any(len(row.cells) == width > 1 and is_header(_names(row, Shape(mark))) for row in first):
            return mark
    best = max(splits, key=lambda each: _usual_width(splits[each])[1])
    return "\t" if best is None and _spaces_are_text(splits["\t"], splits[None], least) else best


def _spaces_are_text(by_tabs: list[Row], by_spaces: list[Row], least: int) -> bool:
    """Whether tabs alone give all the points, and spaces would only cut up a label such as "Zone 1", or a number."""
    width, spaced = _usual_width(by_tabs)[0], _usual_width(by_spaces)[0]
    points = [row for row in by_tabs if len(row.cells) == width and sum(row.values) >= least]
    texts = (cell for row in points for cell, is_value in zip(row.cells, row.values, strict=True) if not is_value)
    return len(points) >= sum(len(row.cells) == spaced and sum(row.values) >= least for row in by_spaces) > 0 and all(
        sum(bool(VALUE.fullmatch(word)) for word in text.split()) < 2 for text in texts
    )


def _usual_width(table: list[Row]) -> tuple[int, int]:
    """The width whose rows hold the most numbers, and how many they hold."""
    numbers = collections.Counter({0: 0})
    for row in table:
        numbers[len(row.cells)] += sum(row.values)
    return numbers.most_common(1)[0]


def _names_place(table: list[Row], width: int, is_header: Callable[[Row], bool]) -> int:
    """The last line above the points that names the coordinates, or -1."""
    place = -1
    for at, row in enumerate(table):
        is_point = len(row.cells) == width and sum(row.values) >= (3 if place < 0 else 2)
        may_name_years = at + 1 < len(table) and sum(row.values) < sum(table[at + 1].values)
        if row.cells and (may_name_years or not is_point) and is_header(row):
            place = at
        if is_point:
            break
    return place


def _start(table: list[Row], width: int, names_at: int) -> int | None:
    """The first point. Above the columns' names anything goes; elsewhere, what may be a mistyped point is no title."""
    enough = 1 if names_at >= 0 or width == 2 else 2  # numbers in a row
    for at, row in enumerate(table[names_at + 1 :], names_at + 1):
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


def _numbers_columns_beside_index(row: Row) -> bool:
    return row.cells == ["", *map(str, range(len(row.cells) - 1))]


def _names(row: Row, shape: Shape, units: bool = False) -> list[str]:
    """Units in brackets are dropped, unless they are asked for and something other than spaces parts the names."""
    delimiter = shape.delimiter
    has_column_named_hash = (
        delimiter and row.text.startswith(f"#{delimiter}") and len(shape.cells(row.text)) == shape.width
    )
    text = row.text if row.cells or has_column_named_hash else _COMMENT.sub("", row.text, 1)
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
