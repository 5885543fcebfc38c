"""Reading taps from a file: .npy, or text with a row of taps on each line. docs/filters.md lists the forms.

NumPy's `loadtxt` refuses fractions such as 1/16, in which taps are usually published.
"""

import csv
import itertools
import math
import re
import unicodedata
from pathlib import Path

import numpy as np

from vkcompute.base import files, wording
from vkcompute.errors import FormatError
from vkcompute.formats.tables import notes
from vkcompute.formats.tables.syntax import MISSING

_MOST_BYTES = 1 << 20
_DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMBER = re.compile(rf"([-+]?)(?:({_DECIMAL})(?:/({_DECIMAL}))?|([¼-¾⅐-⅞]))")
_COMMENT = re.compile(r"#(?![A-ZÀ-Þ/0]{3,9}[!?]|N/?[AVD]\b).*")  # but not a spreadsheet's error, such as #DIV/0!
_WORD = re.compile(r"\(?[^\W\d_¼-¾⅐-⅞]{2,}[-\w]*[.:)]*")
_NOT_FINITE = re.compile(r"(?i)[-+]?(?:nan|inf)")
_LONGEST_NUMBER = 64
_SEPARATORS = ",; \t\xa0\x1a"
_MISSING = "a tap is missing; write 0 for none"

Line = tuple[int, str]  # with its number in the file


def read(path: Path) -> np.ndarray:
    is_array = path.suffix.lower() == ".npy"
    taps = files.read_array(path, mapped=True) if is_array else _read_text(path)
    return np.atleast_2d(taps)


def _read_text(path: Path) -> np.ndarray:
    """Warns of comments that would do as rows."""
    lines = list(enumerate(files.read_text(path, _MOST_BYTES).replace("−", "-").splitlines(), 1))
    taps = _parse([(at, _COMMENT.sub("", line)) for at, line in lines], str(path))
    doubts = notes.Notes(path)
    for at, line in lines:
        cells = re.findall(r"[^\s;#\[\]\"]+", line if _mark([line.lstrip("# ")]) != "," else line.replace(",", " "))
        if _COMMENT.match(line.lstrip()) and len(cells) == taps.shape[1] and all(map(_NUMBER.match, cells)):
            doubts.add(notes.COMMENTED_TAPS, at)
    for message in doubts.messages():
        wording.warn(message, UserWarning)
    return taps


def _parse(lines: list[Line], name: str) -> np.ndarray:
    whole = dict(lines)
    lines = [(at, line.rstrip(_SEPARATORS)) for at, line in _unbracketed(lines, name) if line.strip(" \xa0")]
    while lines and not lines[-1][1]:
        del lines[-1]
    last = lines[-1][1] if lines else ""
    width = len(last.split(_mark([last])))
    lines = list(itertools.dropwhile(lambda pair: not pair[1] or _is_title(pair[1], width), lines))
    for at, line in lines:
        if not line or re.search(r"\S\t\t", line):  # a spreadsheet's empty row, or its empty cell
            raise FormatError(f"{name}, line {at}: {_MISSING}")
    if not lines:
        raise FormatError(f"{name}: has no numbers; expected a row of taps on each line")
    delimiter = _delimiter([line for _, line in lines], name)
    rows: list[list[float]] = []
    for at, line in lines:
        if line.count('"') % 2:
            raise FormatError(f"{name}, line {at}: has a quote that is not closed: {line.strip()!r:.40}")
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
        except csv.Error as error:
            raise FormatError(f"{name}, line {at}: {error}") from None
        rows.append([_number(cell, f"{name}, line {at}") for cell in cells])
        if len(rows[-1]) != len(rows[0]):
            raise FormatError(f"{name}, line {at}: has {len(rows[-1])} taps, and line {lines[0][0]} has {len(rows[0])}")
    above = next((whole[at] for at in range(lines[0][0] - 1, 0, -1) if whole[at].strip()), "")
    _refuse_empty_edge([(at, whole[at]) for at, _ in lines], above, len(rows[0]), delimiter or "\t", name)
    return np.array(rows)


def _refuse_empty_edge(lines: list[Line], above: str, width: int, delimiter: str, name: str) -> None:
    """Separators at the ends of rows are passed over, unless they may be empty cells, which would move the centre."""
    starts_empty = [at for at, line in lines if line.startswith(delimiter)]
    ends_empty = [at for at, line in lines if line.rstrip(" ").endswith(delimiter)]
    names = [cell.strip() for cell in above.split(delimiter)]
    has_name_for_more = (
        len(names) > width and all(names) and all(line.count(delimiter) == len(names) - 1 for _, line in lines)
    )
    lacks_a_column = has_name_for_more or (width % 2 == 0 and len(lines) == width + 1)
    for empty, side in ((starts_empty, "first"), (ends_empty, "last")):
        if len(empty) == len(lines) and lacks_a_column:
            raise FormatError(
                f"{name}, line {empty[0]}: the {side} column may be empty; write 0 in it, or delete its separators"
            )
    if set(starts_empty) - set(ends_empty) and set(ends_empty) - set(starts_empty):  # the rows would slide apart
        raise FormatError(f"{name}, line {min(starts_empty + ends_empty)}: {_MISSING}")


def _unbracketed(lines: list[Line], name: str) -> list[Line]:
    """The rows of nested lists, as Python and NumPy print them, or of a MATLAB matrix."""
    brackets = sum(line.count("[") for _, line in lines)
    if not brackets:
        return lines
    if brackets > sum(line.count("]") for _, line in lines):
        opened = next(at for at, line in lines if "[" in line)
        raise FormatError(f"{name}, line {opened}: its [ is not closed; is the file cut short?")
    if brackets == 1:
        return [(at, row.strip("[] \t")) for at, line in lines for row in line.split(";")]
    rows, open_row = [], ""
    for at, line in lines:
        *ended, open_row = f"{open_row} {line.replace('[', ' ')}".split("]")
        rows += [(at, row.strip(", \t")) for row in ended]
    return [*rows, (lines[-1][0], open_row)]


def _is_title(line: str, width: int) -> bool:
    """A line of words, with no number or too few for a row of `width` taps. What may be a mistyped row is none."""
    cells = [cell[:_LONGEST_NUMBER] for cell in re.findall(r"[^\s,;\"]+", line)]
    if "#" in line or any(map(_NOT_FINITE.fullmatch, cells)):
        return False
    if not any(map(_NUMBER.fullmatch, cells)):
        are_taps = all(re.fullmatch(MISSING, cell) or (width > 1 and _NUMBER.match(cell)) for cell in cells)
        return not (are_taps and len(cells) == width) and any(map(str.isalpha, line))
    numbers = sum(any(map(str.isnumeric, cell)) for cell in cells)
    has_word = any(_WORD.fullmatch(cell) and not re.fullmatch(MISSING, cell) for cell in cells)
    return has_word and "[" not in line and numbers < width and (len(cells) != width or 2 * numbers < width)


def _mark(lines: list[str]) -> str | None:
    """None stands for white space. Where commas do not part the numbers, they are decimal commas."""
    if any(";" in line for line in lines):
        return ";"
    is_spaced = any(re.search(r"[^\s,]\s+[^\s,]", line) for line in lines)
    return "," if not is_spaced and any("," in line for line in lines) else None


def _delimiter(lines: list[str], name: str) -> str | None:
    """The mark, unless the lines can be read in two ways."""
    pairs = [re.fullmatch(r"\s*-?([0-9]+),([0-9]+)", line) for line in lines]
    if all(pairs) and (all(p and p[1] == "0" for p in pairs) or any(p and re.match("0.", p[2]) for p in pairs)):
        raise FormatError(
            f"{name}: {lines[0].strip()!r:.40} may be two taps, or one with a decimal comma; "
            "put a space after the comma for two, or write a point for one"
        )
    return _mark(lines)


def _number(cell: str, where: str) -> float:
    text = cell.strip().strip('"').replace(",", ".")
    if not text:
        raise FormatError(f"{where}: {_MISSING}")
    if not (match := len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text)):
        raise FormatError(
            f"{where}: expected a number such as -1, 0.25 or 1/16, got {cell.strip()!r:.40}; start a comment with #"
        )
    sign, numerator, denominator, glyph = match.groups()
    divisor = float(denominator or 1)
    value = unicodedata.numeric(glyph) if glyph else float(numerator) / divisor if divisor else math.inf
    if not math.isfinite(value):
        raise FormatError(f"{where}: {text} is not a finite number")
    return -value if sign == "-" else value
