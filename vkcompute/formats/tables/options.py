"""What a caller may state about a table, in place of what would be worked out from its first lines."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vkcompute.base.arguments import whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError

_MARKS = {mark: mark for mark in ",;|:\t "} | {"tab": "\t", "space": " "}


class Options(NamedTuple):
    delimiter: str | None = None  # a space stands for any white space
    decimal: str | None = None
    skip_rows: int = 0
    names: tuple[str, ...] = ()
    are_offered: bool = True  # to the user, for this file

    def advice(self, **example: object) -> str:
        """The end of a message: the option that would settle the matter, for Python and for the commands."""
        ((name, value),) = example.items()
        flag = "--" + name.replace("_", "-")
        return f", or give an option such as {name}={value!r} ({flag} {value})" if self.are_offered else ""

    def refuse_for(self, path: Path) -> None:
        """For a file that is not a table."""
        if given := [name for name, value in zip(self._fields[:4], self, strict=False) if value]:
            raise ArgumentError(f"{path}: is not a table of text, so {' and '.join(given)} cannot apply")


def checked_options(delimiter: str | None, decimal: str | None, skip_rows: int, names: Sequence[str] | None) -> Options:
    if delimiter not in (None, *_MARKS):
        raise ArgumentError(f"delimiter: expected one of , ; | : tab or space, got {delimiter!r:.80}")
    if decimal not in (None, ".", ","):
        raise ArgumentError(f"decimal: expected '.' or ',', got {decimal!r:.80}")
    listed = names.split(",") if isinstance(names, str) else () if names is None else names
    if not isinstance(listed, Sequence) or not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(f"names: expected a name for each column, such as 'id,x,y,z', got {names!r:.80}")
    skipped = whole_number(skip_rows, 0, sys.maxsize, "skip_rows")
    return Options(delimiter and _MARKS[delimiter], decimal, skipped, tuple(map(str.strip, listed)))
