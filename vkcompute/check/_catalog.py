"""Every case of every family."""

from collections.abc import Iterable

from vkcompute import _engine_cases, _text
from vkcompute._case import Case
from vkcompute.errors import ArgumentError
from vkcompute.geo import _cases as geo_cases
from vkcompute.image import _cases as image_cases
from vkcompute.mesh import _cases as mesh_cases
from vkcompute.primitives import _cases as primitive_cases
from vkcompute.render import _cases as render_cases

_FAMILIES = _engine_cases, image_cases, primitive_cases, mesh_cases, geo_cases, render_cases
CASES: tuple[Case, ...] = tuple(case for family in _FAMILIES for case in family.CASES)


def select(only: str | Iterable[str] | None, among: Iterable[Case] = CASES, kind: str = "case") -> list[Case]:
    """The cases whose names start with one of the prefixes, which may also be given as one text with commas."""
    cases = list(among)
    given = [only] if isinstance(only, str) else only or []
    prefixes = tuple(prefix.strip().lower() for text in given for prefix in text.split(",") if prefix.strip())
    for prefix in prefixes:
        if not any(case.name.startswith(prefix) for case in cases):
            raise ArgumentError(f"no {kind} starts with {prefix!r}; {_text.choices(prefix, (c.name for c in cases))}")
    return [case for case in cases if not prefixes or case.name.startswith(prefixes)]
