"""Small pieces of wording that messages share."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from vkcompute.errors import ArgumentTypeError


def choices(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: all the known ones, and the nearest."""
    folded = {candidate.lower(): candidate for candidate in known}
    if not folded:
        return "there are none"
    nearest = difflib.get_close_matches(name.lower(), folded, n=1)
    return "expected one of " + ", ".join(folded.values()) + (f" (nearest: {folded[nearest[0]]})" if nearest else "")


def by_name(given: Mapping[str, Any] | None, what: str) -> dict[str, Any]:
    """A copy of an argument that must be a mapping, or None."""
    if not isinstance(given, Mapping | None):
        raise ArgumentTypeError(f"{what}: expected a dict of values by name, got {type(given).__name__}")
    return dict(given or {})


def size(nbytes: float) -> str:
    """A count of bytes in the largest binary unit that suits it."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} TiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn(message: str, kind: type[Warning]) -> None:
    """Warn from the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith("vkcompute."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, kind, stacklevel=level)
