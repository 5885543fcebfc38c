"""The numbers of a table's rows."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np

from vkcompute.errors import FormatError
from vkcompute.formats.tables import endings, notes, rows
from vkcompute.formats.tables.syntax import COMMENT_MARK, COUNT, MISSING, hash_in_text
from vkcompute.formats.tables.table import Table

_TOTAL = re.compile(r'\n[ "]*(total|sum|mean|average)\b.*\s*\Z', re.IGNORECASE)


def read(table: Table, wanted: Sequence[int]) -> np.ndarray:
    """The wanted columns as float64, with NaN for what is missing. What is left out goes into the table's `doubts`."""
    text, path = table.text, table.path
    if total := _TOTAL.search(text, max(0, len(text) - 1000)):
        line = text.count("\n", 0, total.start(1)) + 1
        raise FormatError(f"{path}, line {line}: its last line is a {total[1]!r}, and not a point; delete that line")
    parser = _Parser(table, wanted)
    parts = []
    for numbers, lines in rows.blocks(text):
        skipped = max(0, table.first.line - numbers[0])
        parts.append(parser.block(numbers[skipped:], lines[skipped:]))
    found = np.vstack(parts)
    if parser.counts and sum(parser.counts) != len(found):
        raise FormatError(
            f"{table.where(table.head[-1])}: says that it has {sum(parser.counts):,} points, "
            f"and has {len(found):,}; is it cut short?"
        )
    last = endings.last_lines(text)[-len(found) :]
    if last and endings.stops_inside_number(last[:-1], last[-1]):
        table.doubts.add(notes.CUT_NUMBER, text.count("\n") + 1)
    return found


class _Parser:
    def __init__(self, table: Table, wanted: Sequence[int]) -> None:
        self.table, self.shape, self.stated_decimal = table, table.shape, table.options.decimal
        self.decimal = self.stated_decimal or _decimal_mark(table, wanted)
        self.layout = rows.Layout(wanted, table.width, table.shape.delimiter)
        if self.stated_decimal:
            form = f"the decimal mark {self.decimal!r}, and any thousands in groups of three"
            self.layout = dataclasses.replace(self.layout, form=form)
        self.counts = [int(count) for row in table.head[-1:] for count in COUNT.findall(row.text)]  # of PTS scans

    def block(self, numbers: np.ndarray, lines: list[str]) -> np.ndarray:
        """Tries the quickest way first: as it stands, then tidied, then line by line."""
        layout, delimiter, text = self.layout, self.shape.delimiter, "\n".join(lines)
        if any(mark in text for mark in ("#", "%", "//")):
            text = "\n".join(map(self._uncommented, numbers, lines))
        plain = _without_dittos(text, delimiter)
        if not re.search("#[A-Z]", text):  # such as #N/A or 1.#INF, which would pass for the start of a comment
            with contextlib.suppress(ValueError):
                return layout.parse(self._with_points(plain).split("\n"))
        if self.counts:
            self.counts += map(int, COUNT.findall(text))
            text, plain = COUNT.sub("", text), COUNT.sub("", plain)
        with contextlib.suppress(ValueError):
            return layout.parse(_tidied(self._with_points(plain), delimiter).split("\n"))
        text = "\n".join(self._with_points(self._numbers_alone(line)) for line in text.split("\n"))
        try:
            return layout.read(numbers, _tidied(text, delimiter).split("\n"), self.table.path, as_saved=lines)
        except FormatError as error:
            raise FormatError(f"{error}{self._advice(str(error))}") from None

    def _advice(self, fault: str) -> str:
        table = self.table
        if "no separators of thousands" in fault:
            return "; rewrite them" + table.options.advice(decimal=",")
        if table.first.numbers < 2 and fault.startswith(f"{table.where(table.first)}:"):
            return " (if it is a title, delete it" + table.options.advice(skip_rows=int(table.first.line)) + ")"
        return ""

    def _uncommented(self, number: int, line: str) -> str:
        """Nothing for a comment, and a row without the mark that its label starts with."""
        if not (mark := COMMENT_MARK.match(line)):
            return line
        if not self.shape.is_comment(line):
            return "_" + line[mark.end() :]
        if self.shape.comment_may_be_row(line):
            self.table.doubts.add(notes.COMMENTED, number)
        return ""

    def _numbers_alone(self, line: str) -> str:
        """A row without the text of other columns, whose quotes and # would mislead NumPy. A bad row is unchanged."""
        if '"' not in line and "#" not in line:
            return line
        shape, wanted = self.shape, self.layout.columns
        cells = shape.cells(line)
        if len(cells) != shape.width or not any(cells):
            return line
        numbers = {at: cells[at] or "nan" for at in wanted}
        if not all(shape.values(list(numbers.values()))):
            return line
        return (shape.delimiter or " ").join(f'"{numbers[at]}"' if at in numbers else "_" for at in range(shape.width))

    def _with_points(self, text: str) -> str:
        """With decimal points. Where the decimal mark is stated, separators of thousands are removed."""
        delimiter = self.shape.delimiter
        if self.stated_decimal:
            marks = ("." if self.decimal == "," else "") + (" \xa0\u202f" if delimiter else "") + "'’"
            text = _ungrouped(text, marks, "." if delimiter == "," else ".,")
            if self.decimal == ".":
                return _with_commas_changed(text, delimiter, lambda part: _ungrouped(part, ",", ".,"))
            text = re.sub(r"\.(?!#)", "·", text)  # any other point is a fault, except in 1.#INF
        if self.decimal == ",":
            return _with_commas_changed(text, delimiter, lambda part: part.replace(",", "."))
        return text


def _decimal_mark(table: Table, wanted: Sequence[int]) -> str:
    """A comma if the wanted cells have commas and no points. Either may instead mark thousands, which is refused."""
    cells = [(row, row.cells[at]) for row in table.body for at in wanted]
    commas, points = ([(row, cell) for row, cell in cells if mark in cell] for mark in ",.")
    has_integers = any(re.fullmatch("-?[0-9]+", cell) and cell != "0" for _, cell in cells)
    others = (cell for row in table.body for cell in itertools.compress(row.cells, row.values))
    if points:
        name, marked, fix = "point", points, "save the numbers with no separators of thousands"
        is_doubtful = (has_integers and table.shape.delimiter == ";") or any("," in cell for cell in others)
    else:
        name, marked, fix, is_doubtful = "comma", commas, "use a point or none", has_integers
    if marked and is_doubtful and all(re.fullmatch("-?[1-9][0-9]{0,2}[.,][0-9]{3}", cell) for _, cell in marked):
        row, cell = marked[0]
        advice = table.options.advice(decimal=",")
        raise FormatError(f"{table.where(row)}: the {name} in {cell} may mark decimals or thousands; {fix}{advice}")
    return "," if commas and not points else "."


def _ungrouped(text: str, marks: str, never_after: str) -> str:
    grouped = rf"(?<![\d{never_after}])[1-9]\d{{0,2}}([{marks}])\d{{3}}(?:\1\d{{3}})*(?!\d)"
    return re.sub(grouped, lambda number: number[0].replace(number[1], ""), text)


def _with_commas_changed(text: str, delimiter: str | None, change: Callable[[str], str]) -> str:
    """Where commas part the cells, only those inside quotes belong to numbers."""
    if delimiter != ",":
        return change(text)
    pieces = text.split('"')
    pieces[1::2] = change('"'.join(pieces[1::2])).split('"')[: len(pieces) // 2]
    return '"'.join(pieces)


def _without_dittos(text: str, delimiter: str | None) -> str:
    """With other text in their place, since NumPy takes them for quotes. Text with any other quote stays as it is."""
    mark = re.escape(delimiter or "")
    if '"' not in text or re.search(rf'"(?:(?<=[^\s{mark}]")|[^\s{mark}])', text):
        return text
    return text.replace('"', "_")


def _tidied(text: str, delimiter: str | None) -> str:
    """The same lines, with "nan" for each missing value and nothing in place of an empty row."""
    text = re.sub(r"\n[ \xa0]+(?=\n)", "\n", f"\n{text}\n".replace("−", "-"))
    if re.search("[Nn#]", text):
        text = re.sub(MISSING, "nan", text)
    if delimiter:
        mark = re.escape(delimiter)
        text = re.sub(rf'\n(?:[ {mark}]|"")++(?=\n)', "\n", text)
        text = re.sub(hash_in_text(delimiter), "_", text)
        text = re.sub(rf'{mark} *(?:"")?(?=[{mark}\n])', f"{delimiter}nan", text)
        text = re.sub(rf'\n *(?:"")?(?={mark})', "\nnan", text)
        text = re.sub(rf'{mark} +"', f'{delimiter}"', text)
    return text[1:-1]
