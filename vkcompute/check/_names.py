"""Arguments that are given piece by piece, under names such as `parts[0]` and `pair.from`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from vkcompute.errors import ArgumentError, ArgumentTypeError

_STEP = re.compile(r"\[([0-9]{1,9})\]|\.(\w+)")


class _Pieces(dict[int | str, Any]):
    """Of a list or a struct."""


def gathered(arguments: Mapping[str, Any], known: Collection[str], owner: str) -> dict[str, Any]:
    """The arguments with those pieces put together as lists and dicts, under the `known` names."""
    root = _Pieces()
    for name, value in arguments.items():
        *outer, last = _path(name, known)
        pieces = root
        for step in outer:
            pieces = pieces.setdefault(step, _Pieces())
            if not isinstance(pieces, _Pieces):
                break
        if not isinstance(pieces, _Pieces) or last in pieces:
            raise ArgumentTypeError(f"{owner}: got two values for {name!r}")
        pieces[last] = value
    return {str(name): _joined(value, f"{owner}: {name}") for name, value in root.items()}


def _path(name: str, known: Collection[str]) -> list[int | str]:
    if isinstance(name, str) and name not in known:
        for step in reversed(list(_STEP.finditer(name))):
            head, tail = name[: step.start()], name[step.start() :]
            if head in known and not _STEP.sub("", tail):
                return [head, *(member or int(index) for index, member in _STEP.findall(tail))]
    return [name]


def _joined(value: Any, what: str) -> Any:
    if not isinstance(value, _Pieces):
        return value
    if all(isinstance(step, str) for step in value):
        return {step: _joined(part, f"{what}.{step}") for step, part in value.items()}
    if missing := [at for at in range(len(value)) if at not in value]:
        raise ArgumentError(f"{what}: is given by its elements, and [{missing[0]}] is missing")
    return [_joined(value[at], f"{what}[{at}]") for at in range(len(value))]
