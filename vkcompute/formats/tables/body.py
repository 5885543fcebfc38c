"""The numbers of a table whose dialect is known."""

import contextlib
import re
from pathlib import Path

import numpy as np

from vkcompute.errors import FormatError
from vkcompute.formats.tables import endings, notes, rows
from vkcompute.formats.tables.dialect import Dialect
from vkcompute.formats.tables.syntax import COMMENT_MARK, COUNT, MISSING, hash_in_text

_TOTAL = re.compile(r'\n[ "]*(total|sum|mean|average)\b.*\s*\Z', re.IGNORECASE)


def read(dialect: Dialect, path: Path) -> np.ndarray:
    """The dialect's columns as float64, with NaN for what is missing. What is left out goes into its `doubts`."""
    text = dialect.text
    if total := _TOTAL.search(text, max(0, len(text) - 1000)):
        line = text.count("\n", 0, total.start(1)) + 1
        raise FormatError(f"{path}, line {line}: its last line is a {total[1]!r}, and not a point; delete that line")
    parts, counts = [], [] if dialect.stated is None else [dialect.stated.points]
    for numbers, lines in rows.blocks(text):
        skipped = max(0, dialect.first_line - numbers[0])
        parts.append(_block(numbers[skipped:], lines[skipped:], dialect, counts, path))
    table = np.vstack(parts)
    if dialect.stated and sum(counts) != len(table):
        raise FormatError(
            f"{path}, line {dialect.stated.line}: says that it has {sum(counts):,} points, "
            f"and has {len(table):,}; is it cut short?"
        )
    last = endings.last_lines(text)[-len(table) :]
    if last and endings.stops_inside_number(last[:-1], last[-1]):
        dialect.doubts.add(notes.CUT_NUMBER, text.count("\n") + 1)
    return table


def _block(numbers: np.ndarray, lines: list[str], dialect: Dialect, counts: list[int], path: Path) -> np.ndarray:
    """Tries the quickest way first: as it stands, then tidied, then line by line. Each PTS scan adds to `counts`."""
    layout, text = dialect.layout, "\n".join(lines)
    if any(mark in text for mark in ("#", "%", "//")):
        text = "\n".join(_uncommented(number, line, dialect) for number, line in zip(numbers, lines, strict=True))

    def with_points(text: str) -> str:
        return _with_points(text, layout.delimiter) if dialect.decimal_commas else text

    plain = _without_dittos(text, layout.delimiter)
    if not re.search("#[A-Z]", text):  # such as #N/A or 1.#INF, which would pass for the start of a comment
        with contextlib.suppress(ValueError):
            return layout.parse(with_points(plain).split("\n"))
    if counts:
        counts += map(int, COUNT.findall(text))
        text, plain = COUNT.sub("", text), COUNT.sub("", plain)
    with contextlib.suppress(ValueError):
        return layout.parse(_tidied(with_points(plain), layout.delimiter).split("\n"))
    text = "\n".join(with_points(_numbers_alone(line, dialect)) for line in text.split("\n"))
    return layout.read(numbers, _tidied(text, layout.delimiter).split("\n"), path, as_saved=lines)


def _uncommented(number: int, line: str, dialect: Dialect) -> str:
    """Nothing for a comment, and a row without the mark that its label starts with."""
    if not (mark := COMMENT_MARK.match(line)):
        return line
    if not dialect.shape.is_comment(line):
        return "_" + line[mark.end() :]
    if dialect.shape.comment_may_be_row(line):
        dialect.doubts.add(notes.COMMENTED, number)
    return ""


def _without_dittos(text: str, delimiter: str | None) -> str:
    """With other text in their place, since NumPy takes them for quotes. Text with any other quote stays as it is."""
    mark = re.escape(delimiter or "")
    if '"' not in text or re.search(rf'"(?:(?<=[^\s{mark}]")|[^\s{mark}])', text):
        return text
    return text.replace('"', "_")


def _numbers_alone(line: str, dialect: Dialect) -> str:
    """A row without the text of its other columns, whose quotes and # would mislead NumPy. A bad one stays as it is."""
    if '"' not in line and "#" not in line:
        return line
    shape, wanted = dialect.shape, dialect.layout.columns
    cells = shape.cells(line)
    if len(cells) != shape.width or not any(cells):
        return line
    numbers = {at: cells[at] or "nan" for at in wanted}
    if not all(shape.values(list(numbers.values()))):
        return line
    return (shape.delimiter or " ").join(f'"{numbers[at]}"' if at in numbers else "_" for at in range(shape.width))


def _with_points(text: str, delimiter: str | None) -> str:
    if delimiter != ",":
        return text.replace(",", ".")
    pieces = text.split('"')
    pieces[1::2] = '"'.join(pieces[1::2]).replace(",", ".").split('"')[: len(pieces) // 2]
    return '"'.join(pieces)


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
