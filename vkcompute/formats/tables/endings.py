"""Telling a file that is cut inside its last number from one that only lacks its last newline."""

import re
from collections.abc import Sequence

_TAIL_CHARACTERS = 1 << 14
_FEWEST_LINES = 5  # that show a writer's fixed number of decimals
_LAST_NUMBER = re.compile(r"(?<![^\s,;|])[-+]?[0-9]*((?:\.[0-9]*)?(?:[eE][-+]?[0-9]*)?)$")
_FRACTION = re.compile(r"\.[0-9]+")


def last_lines(text: str) -> list[str]:
    """Some whole lines from the end, and then the one without a line end. Empty if there is no such line."""
    lines = text[-_TAIL_CHARACTERS:].splitlines()[len(text) > _TAIL_CHARACTERS :]
    return lines if lines and lines[-1].strip() and text.endswith(lines[-1]) else []


def stops_inside_number(above: Sequence[str], last: str) -> bool:
    """Whether the lines above all end in as many decimals, and `last` is written as they are until it stops short."""
    usual = {_decimals_at_end(line.rstrip()) for line in above}
    if len(above) < _FEWEST_LINES or len(usual) > 1:
        return False
    expected, found = usual.pop(), _decimals_at_end(last)
    if not expected or found is None or found == expected or not expected.startswith(found):
        return False
    fractions = len(_FRACTION.findall(_LAST_NUMBER.sub("", last)))  # a line typed by hand has others, or none
    return any(len(_FRACTION.findall(line)) == fractions + 1 for line in above)


def _decimals_at_end(line: str) -> str | None:
    """What follows the whole part of the last number, with every digit as 0: ".000e+00" for -1.250e-03."""
    number = _LAST_NUMBER.search(line)
    return re.sub("[0-9]", "0", number[1]).replace("-", "+") if number else None
