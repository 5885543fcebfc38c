"""Small pieces of wording that messages share."""

import difflib
from collections.abc import Iterable


def choices(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: all the known ones, and the nearest."""
    folded = {candidate.lower(): candidate for candidate in known}
    if not folded:
        return "there are none"
    nearest = difflib.get_close_matches(name.lower(), folded, n=1)
    return "expected one of " + ", ".join(folded.values()) + (f" (nearest: {folded[nearest[0]]})" if nearest else "")


def size(nbytes: float) -> str:
    """A count of bytes in the largest binary unit that suits it."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} TiB"
