"""Putting each row of a table on one line, so that no row can hide in another.

A quoted cell may hold line breaks. But two ditto or inch marks look the same to a parser of CSV, which then takes all
the rows between them for one cell. The shape of the rows tells the two apart.
"""

import re
from collections.abc import Iterator

from vkcompute.formats.tables import notes
from vkcompute.formats.tables.syntax import DITTO, Shape

_RARE_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # `str.splitlines` ends a line at these too
_LINE_WITH_RARE_BREAK = re.compile(rf"^[^\n{_RARE_BREAKS}]*+[{_RARE_BREAKS}].*", re.MULTILINE)


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def one_on_each_line(text: str, shape: Shape, doubts: notes.Notes) -> str:
    """A line break inside a cell becomes a space. Empty lines follow its row, so that later lines keep their number."""
    if any(mark in text for mark in _RARE_BREAKS):
        text = _LINE_WITH_RARE_BREAK.sub(lambda line: _without_rare_breaks(line[0], shape), text)
    if '"' not in text:
        return text
    mark = re.escape(shape.delimiter) if shape.delimiter else r" \t"
    # A quote opens a cell only at the cell's start, and closes it only at its end.
    cell = re.compile(rf'(?> *"(?P<quoted>(?:[^"]++|"")*+)" *?(?![^{mark}\n])|[^{mark}\n]*)(?P<more>[{mark}])?')
    rows_with_dittos = _rows_with_dittos(shape)
    pieces, copied, settled = [], 0, 0  # the quotes before `settled` need no further look
    line, counted = 1, 0
    for open_quote in re.finditer(rf'"(?<![^{mark} \n]")(?:[^"\n]++|"")*+$', text, re.MULTILINE):
        if open_quote.start() < settled:
            continue
        start = text.rfind("\n", 0, open_quote.start()) + 1
        if shape.width and (run := rows_with_dittos.match(text, start)):
            settled = text.rfind("\n", 0, text.rfind(DITTO, start, run.end()))  # the last may still open a cell
            if open_quote.start() < settled:
                continue
        cells = [*_cells_of_record(text, start, cell)]
        end = cells[-1].end()
        lines = text[start:end].split("\n")
        line, counted = line + text.count("\n", counted, start), start
        if len(lines) > 1 and _is_one_record(lines, cells, line, shape, doubts):
            pieces += [text[copied:start], " ".join(lines), "\n" * (len(lines) - 1)]
            copied = settled = end
    return "".join([*pieces, text[copied:]])


def _rows_with_dittos(shape: Shape) -> re.Pattern[str]:
    """Matches a run of lines that have a row's width, and no quotes but ditto marks."""
    if shape.delimiter:
        between = re.escape(shape.delimiter)
        cell = rf' *+(?:"|[^"{between}\n]*+)'
    else:
        between, cell = r"[ \t]++", r'(?:"|[^"\s]++)'
    return re.compile(rf"(?: *+{cell}(?:{between}{cell}){{{max(shape.width - 1, 0)}}} *+\n)++")


def _without_rare_breaks(line: str, shape: Shape) -> str:
    """They are spaces inside one row, as databases export a note's line breaks, and line ends between several."""
    parts = line.splitlines()
    filled = [shape.cells(part) for part in parts if part.strip()]
    if shape.width:
        is_one_row = len(shape.cells(" ".join(parts))) == shape.width and sum(map(shape.is_row, filled)) < 2
    else:
        is_one_row = len(set(map(len, filled))) > 1 and sum(map(shape.may_be_row, filled)) < 2
    return (" " if is_one_row else "\n").join(parts)


def _cells_of_record(text: str, start: int, cell: re.Pattern[str]) -> Iterator[re.Match[str]]:
    for found in cell.finditer(text, start):
        yield found
        if not found["more"]:
            return


def _hidden_rows(cells: list[re.Match[str]], shape: Shape) -> set[int]:
    """Which of a record's lines, from 0, have what may be a row inside the quotes that span them."""
    hidden, line = set(), 0
    for cell in cells:
        parts = (cell["quoted"] or "").split("\n")
        if len(parts) > 1:
            hidden |= {at for at, part in enumerate(parts, line) if _may_be_row(part, shape)}
        line += len(parts) - 1
    return hidden


def _may_be_row(text: str, shape: Shape) -> bool:
    return shape.may_be_row(shape.cells(text)) or shape.has_numbers_of_a_row(text)


def _opens_with_ditto(cells: list[re.Match[str]], shape: Shape) -> bool:
    """Whether the first quote that spans lines could be a whole cell."""
    quoted = next(cell["quoted"] for cell in cells if "\n" in cell[0])
    return quoted.lstrip(" ")[0] in ("\n", shape.delimiter) if shape.delimiter else quoted[0].isspace()


def _is_one_record(
    lines: list[str], cells: list[re.Match[str]], first_line: int, shape: Shape, doubts: notes.Notes
) -> bool:
    """Whether the quotes that span these lines are a cell's, and not stray. Where they may be either, that is noted."""
    first, last = shape.cells(lines[0]), shape.cells(lines[-1])
    hidden, is_ditto = _hidden_rows(cells, shape), _opens_with_ditto(cells, shape)
    fits_joined = len(shape.cells(" ".join(lines))) == shape.width
    if len(first) == shape.width and (shape.is_row(last) or (is_ditto and len(last) == shape.width)):
        if fits_joined and not is_ditto:
            doubts.add(notes.STRAY_QUOTE, first_line)
        return False
    if shape.width and shape.has_numbers_of_a_row(lines[0]) and shape.has_numbers_of_a_row(lines[-1]):
        return False
    if shape.is_row(last) and (hidden or any(shape.values(first))):  # the first may be a short or a long row
        if is_ditto or not fits_joined or "\n" not in cells[0][0]:
            return False
        hidden = hidden | {0}  # a label of several lines, since all the other cells are on the last
    if hidden and (shape.is_comment(lines[0]) or shape.is_comment(lines[-1])):
        return False
    if not fits_joined:
        return not hidden and len(last) != shape.width
    if len(first) == len(last) == shape.width:  # the last may be a mistyped row
        hidden = hidden | {len(lines) - 1}
    for at in hidden:
        doubts.add(notes.INSIDE_QUOTES, first_line + at)
    return True
