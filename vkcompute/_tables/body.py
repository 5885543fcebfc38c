"""The numbers of a table whose dialect is known."""

import contextlib
import re
from pathlib import Path

import numpy as np

from vkcompute._tables import rows
from vkcompute._tables.dialect import COMMENT, COUNT, MISSING, Dialect, hash_in_text
from vkcompute.errors import FormatError

_TOTAL = re.compile(r'\n[ "]*(total|sum|mean|average)\b.*\Z', re.IGNORECASE)


def read(text: str, dialect: Dialect, path: Path) -> np.ndarray:
    """The dialect's columns as float64, with NaN for what is missing."""
    if total := _TOTAL.search(text[-1000:].rstrip()):
        raise FormatError(f"{path}: its last line is a {total[1]!r}, and not a point; delete that line")
    parts, counts = [], [] if dialect.stated is None else [dialect.stated]
    for numbers, lines in rows.blocks(text):
        skipped = max(0, dialect.first_line - numbers[0])
        parts.append(_block(numbers[skipped:], "\n".join(lines[skipped:]), dialect, counts, path))
    table = np.vstack(parts)
    if counts and sum(counts) != len(table):
        raise FormatError(f"{path}: says that it has {sum(counts):,} points, and has {len(table):,}; is it cut short?")
    return table


def _block(numbers: np.ndarray, text: str, dialect: Dialect, counts: list[int], path: Path) -> np.ndarray:
    """Only a block that does not parse as it stands is tidied. Each scan of a PTS file adds to `counts`."""
    layout = dialect.layout
    if dialect.decimal_commas:
        text = _with_points(text, layout.delimiter)
    if not re.search("#[A-Z]", text):  # such as #N/A or 1.#INF, which would pass for the start of a comment
        with contextlib.suppress(ValueError):
            return layout.parse(text.split("\n"))
    if counts:
        counts += map(int, COUNT.findall(text))
        text = COUNT.sub("", text)
    return layout.read(numbers, _tidied(text, layout.delimiter).split("\n"), path)


def _with_points(text: str, delimiter: str | None) -> str:
    if delimiter != ",":
        return text.replace(",", ".")
    pieces = text.split('"')
    pieces[1::2] = '"'.join(pieces[1::2]).replace(",", ".").split('"')[: len(pieces) // 2]
    return '"'.join(pieces)


def _tidied(text: str, delimiter: str | None) -> str:
    """The same lines, with "nan" for each missing value and nothing in place of a comment or an empty row."""
    text = re.sub(rf"\n[ \xa0]*(?:{COMMENT}.*)?(?=\n)", "\n", f"\n{text}\n".replace("−", "-"))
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
