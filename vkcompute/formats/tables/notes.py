"""What a user must hear of a table: each kind of doubt once, with the count of its lines and the first of them."""

from pathlib import Path

from vkcompute.base import wording

COMMENTED = "left out {lines} of possible data behind a comment mark; put a label that starts so in quotes"
COMMENTED_TAPS = "left out {lines} of possible taps behind a comment mark"
ABOVE_DATA = "left out {lines} of possible data, taken for a title, names or units"
STRAY_QUOTE = "read the quote that opens in {lines} as plain text, since the lines up to the next quote are rows"
INSIDE_QUOTES = "left out {lines} of possible data inside a quoted cell; remove its quotes if they are stray"
UNUSED_NAMES = "took the columns by their places, since this comment's names are not one for each column; correct them"
CUT_NUMBER = "the last number has fewer digits than those above it, and no line end follows; is the file cut short?"


class Notes:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[str, set[int]] = {}

    def add(self, doubt: str, line: int) -> None:
        """`doubt` is one of this module's sentences."""
        self._lines.setdefault(doubt, set()).add(line)

    def messages(self) -> tuple[str, ...]:
        messages = []
        for doubt, lines in self._lines.items():
            where = f"line {min(lines)}" + (" and later" if len(lines) > 1 else "")
            messages.append(f"{self.path}, {where}: {doubt.format(lines=wording.counted(len(lines), 'line'))}")
        return tuple(messages)
