"""The order of a folder's slices, from the numbers or the positions in their names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from vkcompute.errors import FormatError

_NUMBER = re.compile(r"([-+]?[0-9]+(?:[.,][0-9]+)*)")
_WIDEST_STEP = Fraction(3, 2)  # over the narrowest, since positions are rounded
_FIX = "keep only one stack's slices in the folder, numbered in order"


def in_order(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Refuses names that give no order, or that leave a gap. Names with no number go by the alphabet."""
    paths = sorted(paths, key=lambda path: path.name.lower())
    parts = [_NUMBER.split(path.stem.lower().replace("−", "-")) for path in paths]
    if len(paths) == 1 or all(len(each) == 1 for each in parts):
        return paths
    for path, each in zip(paths, parts, strict=True):
        if each[::2] != parts[0][::2]:
            raise FormatError(f"{folder}: {paths[0].name} and {path.name} differ in more than their numbers; {_FIX}")
    for at in range(1, len(parts[0]), 2):
        if _may_be_heights(parts[0][at - 1], [each[at] for each in parts]):
            raise FormatError(
                f"{folder}: the - in {paths[0].name} may be a minus sign or a hyphen, which give opposite orders; "
                "name the slices like z_-3 for the one, or z3 for the other"
            )
    readings = [
        numbers
        for at in range(1, len(parts[0]), 2)
        for numbers in _readings([each[at] for each in parts], "".join(parts[0][:at])[-1:].isalnum())
        if len(set(numbers)) == len(paths)
    ]
    if not readings:
        raise FormatError(
            f"{folder}: no one number tells the slices apart, as when channels or times are mixed "
            f"({paths[0].name}, {paths[1].name}, …); {_FIX}"
        )
    counters = [each for each in readings if 2 * _steps(each).count(Fraction(1)) >= len(paths)]
    numbers = min(counters or readings, key=lambda each: not _is_even(each))
    paths = [path for _, path in sorted(zip(numbers, paths, strict=True))]
    if not _is_even(numbers):
        at = (steps := _steps(numbers)).index(max(steps))
        raise FormatError(
            f"{folder}: a slice is missing or out of place between {paths[at].name} and {paths[at + 1].name}; "
            "if none is, number the slices in even steps"
        )
    return paths


def _may_be_heights(before: str, cells: list[str]) -> bool:
    """As z-3, z-2. A counter shows itself by a z-0, or by leading zeros."""
    is_signed = all(cell[0] == "-" and not re.fullmatch("-0[0-9]*", cell) for cell in cells)
    return is_signed and len(set(cells)) == len(cells) and bool(re.search(r"(?<![^\W\d_])z$", before))


def _readings(cells: list[str], after_word: bool) -> Iterator[list[Fraction]]:
    """What one place in the names may mean: a signed decimal, or whole numbers parted by points, as in scan2.10."""
    if after_word and all(cell[0] == "-" for cell in cells):  # a hyphen, as in slice-7
        cells = [cell[1:] for cell in cells]
    pieces = [re.split("[.,]", cell) for cell in cells]
    counts = set(map(len, pieces))
    if max(counts) <= 2:
        decimals = [Fraction(".".join(each)) for each in pieces]
        yield decimals
        if len(set(decimals)) == len(cells) and _is_even(decimals):
            return
    if len(counts) == 1 and len({each[0] for each in pieces}) == 1:
        for column in list(zip(*pieces, strict=True))[1:]:
            numbers = list(map(Fraction, column))
            if max(counts) > 2 or 2 * _steps(numbers).count(Fraction(1)) >= len(cells):
                yield numbers


def _steps(numbers: list[Fraction]) -> list[Fraction]:
    return [after - before for before, after in itertools.pairwise(sorted(numbers))]


def _is_even(numbers: list[Fraction]) -> bool:
    steps = _steps(numbers)
    return max(steps) <= _WIDEST_STEP * min(steps)
