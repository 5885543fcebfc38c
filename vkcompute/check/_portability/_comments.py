"""Comments that accept the findings on their line, as in `// vkcompute: accept race, the order does not matter`."""

import re
from collections.abc import Collection, Mapping

from vkcompute.base import wording
from vkcompute.check._source_text import Row, printable
from vkcompute.toolchain.lines import Line

_OPENING = re.compile(r"\bvkcompute\s*:", re.IGNORECASE)
_VERB = re.compile(r"\s*(\w*)[\s:=(\[-]*(.*)")
_KIND = re.compile(r"\w+(?:-\w+)*")
_FORM = "write `vkcompute: accept KIND, reason`"


def accepted_by_comments(
    rows: Mapping[Line, Row], kinds: Collection[str]
) -> tuple[dict[tuple[Line, str], str | None], list[str]]:
    """The reason, if any, for each line and kind that is accepted; and a note on each comment that is amiss."""
    accepted: dict[tuple[Line, str], str | None] = {}
    notes = []
    for line, row in rows.items():
        for text in _OPENING.split(row.comment)[1:]:
            verb, rest = _VERB.findall(text.partition("*/")[0])[0]
            first = found[0].lower() if (found := _KIND.match(rest)) else ""
            if verb.lower() != "accept":
                is_meant_to = first in kinds or verb.lower() in kinds or verb.lower().startswith("acc")
                fault = _FORM if is_meant_to else ""
            elif not first:
                fault = f"it names no kind of finding; {_FORM}"
            elif first not in kinds:
                fault = f"there is no kind of finding {first!r}; {wording.choices(first, sorted(kinds))}"
            elif not row.code:
                fault = "its line has no code; put it at the end of the finding's line"
            else:
                named, reason = _kinds_and_reason(rest, kinds)
                accepted |= {(line, kind): reason for kind in named}
                continue
            if fault:
                notes.append(printable(f"{line.file}:{line.number}: this comment accepts nothing: {fault}"))
    return accepted, notes


def _kinds_and_reason(text: str, kinds: Collection[str]) -> tuple[list[str], str | None]:
    """Further kinds count only if punctuation or the end follows: in `race, barrier is too slow`, one is named."""
    kind = rf"(?:{'|'.join(map(re.escape, kinds))})(?!-?\w)"
    several = re.match(rf"(?:{kind}(?:\s*,\s*|\s+and\s+|\s+))+{kind}(?=\s*(?:$|[^\w\s']))", text, re.IGNORECASE)
    named = several[0] if several else _KIND.findall(text)[0]
    reason = text[len(named) :].lstrip(" \t,:;.)]-–—").rstrip(" \t/")
    if reason.startswith("(") and reason.endswith(")"):
        reason = reason[1:-1]
    return re.findall(kind, named.lower()), printable(reason) or None
