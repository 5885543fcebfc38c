"""Lines of numbers, read and written a block at a time, so that no Python code runs for each line."""

import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from vkcompute.errors import FormatError

_BLOCK_CHARACTERS = 1 << 20
_BLOCK_ROWS = 1 << 14
_SPACES = bytes.maketrans(b"\r\n", b"  ")


def blocks(text: str, line: int = 1) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Lines with their numbers, the first of which is `line`."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        lines = text[start:end].splitlines()
        yield np.arange(line, line + len(lines)), lines
        start, line = end, line + len(lines)


def cells(line: str, delimiter: str | None, has_dittos: bool = False) -> list[str]:
    """A delimiter of None stands for white space.

    A quote that is never closed is plain text. With `has_dittos`, so is every quote that is a whole cell.
    """
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    found = _cell_pattern(delimiter, has_dittos).findall((delimiter or "") + line)
    return [(quoted.replace('""', '"') + after + plain).strip() for quoted, after, plain in found]


@functools.cache
def _cell_pattern(delimiter: str | None, has_dittos: bool) -> re.Pattern[str]:
    """Its groups are the text in quotes, what follows them, and the text of a cell without quotes."""
    start, inside = (f"{re.escape(delimiter)} *+", f"[^{re.escape(delimiter)}]") if delimiter else (r"(?=\S)", r"\S")
    opening = f'"(?={inside})' if has_dittos else '"'
    return re.compile(f'{start}(?:{opening}((?:[^"]++|"")*+)"({inside}*)|({inside}*))')


@dataclass(frozen=True)
class Layout:
    """Which columns to read. Where `width` is given, every line must have that many."""

    columns: Sequence[int]
    width: int | None = None
    delimiter: str | None = None
    form: str = "a decimal point and no separators of thousands"  # of the numbers, for a message

    def parse(self, lines: Sequence[str]) -> np.ndarray:
        """The columns as float64, with a row for each line that is not blank, or a ValueError. A # ends a line."""
        kept = range(self.width) if self.width else sorted(self.columns)
        dtype = [(str(at), "f8" if at in self.columns else "U0") for at in kept]
        with warnings.catch_warnings(action="ignore"):  # of a block with no rows
            table = np.loadtxt(
                lines, dtype, delimiter=self.delimiter, usecols=None if self.width else kept, quotechar='"', ndmin=1
            )
        if len(table) != len(lines) and len(table) != sum(map(bool, map(str.strip, lines))):
            raise ValueError("a line is a comment, or a quote has joined lines")
        return np.column_stack([table[str(at)] for at in self.columns])

    def read(self, numbers: np.ndarray, lines: Sequence[str], path: Path, as_saved: Sequence[str] = ()) -> np.ndarray:
        """As `parse`, with an error that names the first bad line, and shows it `as_saved` if it has been tidied."""
        as_saved = as_saved or lines
        try:
            return self.parse(lines)
        except ValueError:
            if len(lines) == 1:
                raise FormatError(f"{path}, line {numbers[0]}: {self._fault(lines[0], as_saved[0])}") from None
        halves = slice(len(lines) // 2), slice(len(lines) // 2, None)
        return np.vstack([self.read(numbers[half], lines[half], path, as_saved[half]) for half in halves])

    def _fault(self, line: str, as_saved: str) -> str:
        found, shown = cells(line.partition("#")[0], self.delimiter), f"{as_saved.strip()!r:.80}"
        if len(found) < (self.width or max(self.columns) + 1):
            return f"expected {self.width or max(self.columns) + 1} columns, got {shown}; is the file cut short?"
        if self.width and len(found) > self.width:
            return f"expected {self.width} columns, got {len(found)}: {shown}"
        if any(re.search(r"\d[,.]\d+[,.]\d|\d[,'’·\s]\d", found[at]) for at in self.columns):
            return f"expected numbers with {self.form}, got {shown}"
        return f"expected numbers in columns {', '.join(str(at + 1) for at in self.columns)}, got {shown}"


def word_starts(text: bytes) -> np.ndarray:
    """Where each word begins."""
    is_printed = np.frombuffer(b" " + text, np.uint8) > ord(" ")
    return np.flatnonzero(is_printed[1:] & ~is_printed[:-1])


def all_numbers(text: bytes, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Those of text that is nothing but numbers, in lines of any length. Any other word is a ValueError."""
    with warnings.catch_warnings(action="ignore"):  # of text with none
        return np.loadtxt([text.translate(_SPACES).decode("ascii")], dtype, comments=None, ndmin=1)


def slices(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS))


def filled(template: bytes, rows: np.ndarray) -> bytes:
    """The template, filled in once for each row."""
    return template * len(rows) % tuple(rows.ravel().tolist())
