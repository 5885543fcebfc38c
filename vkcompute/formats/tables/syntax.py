"""What one line of a table is: a row, a comment, or something that may be either."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vkcompute.formats.tables import columns, rows

_CELL_ERROR = r"N/A|DIV/0!|VALUE!|NUM!|REF!|NULL!|SPILL!|CALC!|NAME\?"  # of a spreadsheet, after a #
MISSING = rf"#(?:{_CELL_ERROR})|N/A|n/a|<NA>|NA(?!N)|null|NULL|None|-?nan\(ind\)|-?1\.#(?:QNAN|IND|INF)0*"
COMMENT_MARK = re.compile(rf"\s*(?:#(?!{_CELL_ERROR})|//|%)+")
COUNT = re.compile(r"^[ \t]*([0-9]{1,18})[ \t]*$", re.MULTILINE)
VALUE = re.compile(rf"(?i:[-+−]?(?:(?:\d+(?:[.,]\d+)*\.?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?))|{MISSING}")
DITTO = '"'
DELIMITERS = (";", ",", "|", "\t", None)
SAMPLE_LINES = 500

_LONGEST_LINE = 1 << 14
_HEADER_COMMENT = re.compile(rf"{COMMENT_MARK.pattern}\s*(?:\w+:\s)?")  # as "# columns: "
_GROUPED = re.compile(r"[-+−]?\d{1,3}(?:[ \xa0\u202f'’]\d{3})+(?:[.,]\d+)?")  # as 182 910,89
_NUMBERED_LABEL = re.compile(r"(?:#|//|%) ?\d\S*")
_PATH_OR_PERCENT_LABEL = re.compile(r"(?://|%)[^\s#/%].*")  # as //server/logs and %Cu
_MARKED_LABEL = re.compile(r"(?:#|//|%)+[^\s#/%].*")


def hash_in_text(delimiter: str) -> str:
    """The pattern of a # that is part of a field, as in "Well #3", and starts no comment."""
    return rf"#(?! )(?=.*{re.escape(delimiter)})"


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]  # a comment has none
    values: list[bool]  # which cells are numbers, or stand for a missing one

    @property
    def numbers(self) -> int:
        return sum(self.values)


@dataclass(frozen=True)
class Shape:
    """What the rows of a table look like. A delimiter of None stands for white space, and a width of 0 for any."""

    delimiter: str | None
    width: int = 0
    numeric: Sequence[int] = ()  # the columns that hold numbers in nearly every row
    has_marked_labels: bool = False  # whether every row starts with a comment mark, which is then part of its label

    def sample(self, text: str) -> list[Row]:
        """The first lines that are not blank."""
        filled = (pair for block in rows.blocks(text) for pair in zip(*block, strict=True) if pair[1].strip())
        return [self._row(number, line[:_LONGEST_LINE]) for number, line in itertools.islice(filled, SAMPLE_LINES)]

    def _row(self, number: int, line: str) -> Row:
        cells = [] if self.is_comment(line) else self.cells(line)
        return Row(number, line, cells, self.values(cells))

    def names(self, row: Row, units: bool = False) -> list[str]:
        """A line or a comment as a header. Units in brackets are kept if asked for, unless spaces part the names."""
        mark = self.delimiter
        has_column_named_hash = mark and row.text.startswith(f"#{mark}") and len(self.cells(row.text)) == self.width
        text = row.text if row.cells or has_column_named_hash else _HEADER_COMMENT.sub("", row.text, 1)
        bare = columns.without_units(text)
        if not row.cells:
            mark = next((each for each in (*DELIMITERS, mark) if each and each in bare), None)
        return rows.cells(text if units and mark else bare, mark)

    def cells(self, line: str) -> list[str]:
        """Without a comment at the end. Quotes and a # are read in the way that gives a row's width, if one does."""
        if '"' not in line and "#" not in line:
            return rows.cells(line, self.delimiter)
        space = rf"\s(?!{hash_in_text(self.delimiter)})" if self.delimiter else r"\s"
        bare = re.sub(rf"(?<=\S)\s*{space}#(?!{_CELL_ERROR}).*", "", line)
        for text, has_dittos in ((bare, False), (line, False), (bare, True), (line, True)) if self.width else ():
            if len(found := rows.cells(text, self.delimiter, has_dittos)) == self.width:
                return found
        before_hash = rows.cells(bare, self.delimiter)
        if self.width or bare == line or COMMENT_MARK.match(line):
            return before_hash
        whole = rows.cells(line, self.delimiter)
        is_in_label = sum(self.values(before_hash)) < 2 <= sum(self.values(whole))  # as in "Well # 5"
        return whole if is_in_label else before_hash

    def values(self, cells: Sequence[str]) -> list[bool]:
        """Which cells are numbers, or stand for a missing one."""
        may_group = self.delimiter != ","  # where "1,5 200,5" would pass for three numbers
        return [bool(VALUE.fullmatch(cell) or (may_group and _GROUPED.fullmatch(cell))) for cell in cells]

    def is_row(self, cells: Sequence[str]) -> bool:
        """Whether they are as many as in a row, with numbers and no text in the columns of numbers."""
        if len(cells) != self.width or not any(values := self.values(cells)):
            return False
        return all(values[at] or cells[at] in ("", DITTO) for at in self.numeric)

    def may_be_row(self, cells: Sequence[str]) -> bool:
        """Also true of a row that is short, long or mistyped."""
        values = self.values(cells)
        if self.delimiter:
            return sum(values) >= (1 if len(cells) == self.width else 2)
        in_place = len(cells) == self.width or all(values[at] for at in self.numeric if at < len(cells))
        return sum(values) >= 2 and in_place

    def has_numbers_of_a_row(self, line: str) -> bool:
        """Whether it has as many, in any columns and whatever its quotes and comment marks."""
        return sum(self.values(rows.cells(line.replace('"', "'"), self.delimiter))) >= max(len(self.numeric), 2)

    def is_comment(self, line: str) -> bool:
        """Whether it starts with a comment mark, other than that of a label such as #5 in a column of labels."""
        if not COMMENT_MARK.match(line):
            return False
        cells = self.cells(line)
        label = cells[0] if cells else ""
        is_path_or_percent = _PATH_OR_PERCENT_LABEL.fullmatch(label) or (self.delimiter and label in ("%", "//"))
        if is_path_or_percent and 0 not in self.numeric and self.is_row(cells):
            return False
        is_label = _NUMBERED_LABEL.fullmatch(label) or (self.has_marked_labels and _MARKED_LABEL.fullmatch(label))
        if not is_label or 0 in self.numeric:
            return True
        if self.has_marked_labels or (self.delimiter and len(cells) == self.width):
            return not self.may_be_row(cells)
        return not self.is_row(cells)

    def comment_may_be_row(self, line: str, is_below_names: bool = True) -> bool:
        """Whether a comment may be a row that was commented out, or one whose label starts with the mark."""
        cells = self.cells(line)
        if self.may_be_row(cells) or self.may_be_row(self.cells(COMMENT_MARK.sub("", line, 1))):
            return True
        if not is_below_names:
            return False
        if self.has_numbers_of_a_row(line):
            return True
        is_padded_comment = not any(cells[1:]) and not (cells and _NUMBERED_LABEL.fullmatch(cells[0]))
        return bool(self.delimiter) and len(cells) == self.width and not is_padded_comment
