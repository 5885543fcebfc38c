"""Where a table's rows start, and what the lines above them are."""

import contextlib
import gzip
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from vkcompute.base import files
from vkcompute.base.arguments import check_memory
from vkcompute.base.libraries import decoding
from vkcompute.errors import FormatError
from vkcompute.formats.tables import columns, dialect, notes, records
from vkcompute.formats.tables.options import Options
from vkcompute.formats.tables.syntax import COUNT, SAMPLE_LINES, Row

_UNPACKED_AT_ONCE = 16 << 20
_SAMPLE_TEXT = re.compile(rf"(?:\s*+[^\n]++){{0,{2 * SAMPLE_LINES}}}+")  # with room for cells of several lines
_UNIT = re.compile(r"(?i)[kcdmuµn]?m|(?:kilo|centi|milli)?met(?:er|re)s?|ft|feet|in|deg(?:rees?)?|°|[(\[].*[)\]]")
_RASTERS = {  # what some lines at the top of each start with
    "an ESRI ASCII grid": (r"ncols[ \t\xa0,;]+\d", r"nrows[ \t\xa0,;]+\d"),
    "a GRASS ASCII grid": (r"north:", r"rows:", r"cols:"),
    "a Surfer ASCII grid": (r"DSAA\s*$",),
}


def read_text(path: Path, skip_rows: int) -> str:
    """With plain newlines. Skipped lines are blank, so that the others keep their numbers."""
    text = _unpacked(path) if path.suffix.lower() == ".gz" else files.read_text(path)
    lines = records.with_plain_newlines(text.rstrip("\0\x1a")).split("\n", skip_rows)
    return "\n" * (len(lines) - 1) + "".join(lines[skip_rows:])


def _unpacked(path: Path) -> str:
    files.check_size(path, copies=files.TEXT_COPIES)
    data = bytearray()
    with files.reading(path) as packed, decoding(path, "packed by gzip"), gzip.open(packed) as file:
        while part := file.read(_UNPACKED_AT_ONCE):  # since gzip states no size past 4 GiB
            data += part
            check_memory(files.TEXT_COPIES * len(data), f"{path}: even a part of its text", "give a smaller one")
    return files.text_of(data, path)


class Table:
    """A table of points that have `axes` coordinates or more.

    `head` is the lines above the first row, and `body` those of the first rows that have the usual width.
    """

    def __init__(self, text: str, path: Path, options: Options, axes: int, find_axes: dialect.FindAxes) -> None:
        self.path, self.options, self.find_axes, self.doubts = path, options, find_axes, notes.Notes(path)
        beginning = next(_SAMPLE_TEXT.finditer(text))[0]
        _refuse_rasters(beginning, path)
        self.shape = dialect.shape_of(beginning, options, axes, find_axes)
        self.width = self.shape.width
        self.text = records.one_on_each_line(text, self.shape, self.doubts)
        sample = self.shape.sample(self.text)
        names_at = self._header_place(sample)
        start, expected = self._first_row(sample, names_at), "x and y" if axes == 2 else "x, y and z"
        if start is None:
            raise FormatError(f"{path}: has no points; expected {expected} on each line")
        self.head, self.first = sample[:start], sample[start]
        self.body = [row for row in sample[start:] if len(row.cells) == self.width]
        if self.width < axes or not self.body:
            expected = expected if self.width < axes else f"{self.width} columns"
            raise FormatError(f"{self.where(self.first)}: expected {expected}, got {self.first.text.strip()!r:.80}")
        if options.names and len(options.names) != self.width:
            stated = f"the file or the names option states {len(options.names)} columns"
            raise FormatError(f"{self.where(self.body[0])}: {stated}, and the rows have {self.width}")
        self._note_possible_rows(names_at if names_at >= 0 else self._other_header_place())

    def where(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def names(self, row: Row, units: bool = False) -> list[str]:
        """R's `write.table` quotes the names, and gives none to its first column, which labels the rows in quotes."""
        names = self.shape.names(row, units)
        is_from_r = len(names) == self.width - 1 and all(each.text.startswith('"') for each in (row, *self.body))
        return ["", *names] if is_from_r and row is self.head[-1] and row.text.count('"') == 2 * len(names) else names

    def fits(self, names: Sequence[str]) -> bool:
        return len(names) >= self.width and not any(names[self.width :])

    def misfit(self, row: Row) -> FormatError:
        counts = f"names {len(self.names(row))} columns, and the lines below have {self.width}"
        hint = "with decimal commas, part the columns by semicolons; else " if self.shape.delimiter == "," else ""
        return FormatError(f"{self.where(row)}: {counts}; {hint}name each{self.options.advice(names='x,y,z,…')}")

    def numeric(self) -> list[int]:
        return [at for at, column in enumerate(zip(*(row.values for row in self.body), strict=True)) if any(column)]

    def unnamed(self, least: int) -> list[int]:
        """The columns of numbers, where there are no names and the coordinates are taken to come first."""
        numeric, options = self.numeric(), self.options
        where, shown = self.where(self.body[0]), f"{self.body[0].text.strip()!r:.80}"
        if len(numeric) < least:
            raise FormatError(f"{where}: expected at least {least} numbers, got {shown}")
        if len(numeric) > least and _may_number_points(self.body, *numeric[:2]):
            raise FormatError(
                f"{where}: the first column of numbers may be x or the points' numbers; name the columns in a first "
                "line, such as x,y,z,… or id,x,y,z,… or, for a surveyor's PNEZD, id,northing,easting,z,note"
                + options.advice(names="id,x,y,z,…")
            )
        may_be_decimals = self.shape.delimiter == "," and options.decimal != "." and options.delimiter != ","
        if may_be_decimals and len(numeric) >= 6 and not any(re.search('[."]', row.text) for row in self.body):
            raise FormatError(
                f"{where}: the commas in {shown} may part columns or decimals; part the columns by semicolons, "
                f"or name them in a first line, such as x,y,z,r,g,b{options.advice(decimal='.')}"
            )
        for row in self.head:
            if not row.cells and (axes := self.find_axes(names := self.names(row))):
                are_elsewhere = axes != sorted(axes) or (axes[-1] < self.width and axes != numeric[: len(axes)])
                if are_elsewhere or columns.is_angle(names[axes[0]]):
                    self.doubts.add(notes.UNUSED_NAMES, row.line)
        return numeric

    def _header_place(self, sample: list[Row]) -> int:
        """The last line above the rows that names the coordinates, or -1."""
        place = -1
        for at, row in enumerate(sample):
            is_point = len(row.cells) == self.width and row.numbers >= (3 if place < 0 else 2)
            may_name_years = at + 1 < len(sample) and row.numbers < sample[at + 1].numbers
            if row.cells and (may_name_years or not is_point) and self.find_axes(self.shape.names(row)):
                place = at
            if is_point:
                break
        return place

    def _first_row(self, sample: list[Row], names_at: int) -> int | None:
        """Above the names anything goes. Elsewhere, what may be a mistyped row is not a title."""
        enough = 1 if names_at >= 0 or self.width == 2 else 2  # numbers in a row
        for at in range(max(names_at + 1, _starts_with_column_numbers(sample)), len(sample)):
            row = sample[at]
            is_point = row.values[:1] == [True] or (len(row.cells) == self.width and row.numbers >= enough)
            if is_point and not (self.width > 1 and COUNT.fullmatch(row.text)):
                return at
        return None

    def _other_header_place(self) -> int:
        """The first line that names the columns in a comment, or by names that are not the coordinates', or -1."""
        for at, row in enumerate(self.head):
            names = self.shape.names(row)
            are_words = self.shape.delimiter and row.cells and all(names[1:]) and not row.numbers
            if len(names) == self.width and (are_words or self.find_axes(names)):
                return at
        return -1

    def _note_possible_rows(self, names_at: int) -> None:
        """Of the head. Above the names few lines may be rows; below them any may, except the units."""
        for at, row in enumerate(self.head):
            if self.options.names and row.cells:  # stated names leave nothing else for a line to be
                may_be_row = True
            elif at == names_at or COUNT.fullmatch(row.text) or row.cells == ["", *_counted(len(row.cells) - 1)]:
                may_be_row = False
            elif not row.cells:
                may_be_row = at > names_at and self.shape.comment_may_be_row(row.text, is_below_names=names_at >= 0)
            elif at < names_at:
                may_be_row = len(row.cells) == self.width and row.numbers >= 2
            elif names_at < 0:
                may_be_row = self.shape.may_be_row(row.cells)
            else:
                is_units = any(map(_UNIT.fullmatch, row.cells[1:])) and not row.numbers
                may_be_row = not is_units and any(map(str.isalnum, row.text))
            if may_be_row:
                self.doubts.add(notes.ABOVE_DATA if row.cells else notes.COMMENTED, row.line)


def _starts_with_column_numbers(sample: list[Row]) -> bool:
    """As in the line "0,1,2" that pandas writes over columns with no names, or ",0,1,2" beside an index."""
    if len(sample) < 2 or not (cells := sample[0].cells):
        return False
    are_rows_unlike = "," in sample[0].text and all("." in cell for cell in sample[1].cells)
    return cells == ["", *_counted(len(cells) - 1)] or (cells == _counted(len(cells)) and are_rows_unlike)


def _counted(count: int) -> list[str]:
    return list(map(str, range(count)))


def _refuse_rasters(text: str, path: Path) -> None:
    head = "\n".join(itertools.islice(filter(str.strip, text.splitlines()), 12))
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
