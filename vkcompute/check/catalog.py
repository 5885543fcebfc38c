"""Every case of every family."""

from collections.abc import Iterable

from vkcompute.arrays import cases as array_cases
from vkcompute.base.arguments import starting
from vkcompute.check import engine_cases
from vkcompute.geo import cases as geo_cases
from vkcompute.image import cases as image_cases
from vkcompute.mesh import cases as mesh_cases
from vkcompute.operations.case import Case
from vkcompute.primitives import cases as primitive_cases
from vkcompute.primitives import matmul_cases
from vkcompute.render import cases as render_cases

_FAMILIES = engine_cases, array_cases, image_cases, primitive_cases, matmul_cases, mesh_cases, geo_cases, render_cases
CASES: tuple[Case, ...] = tuple(case for family in _FAMILIES for case in family.CASES)


def select(only: str | Iterable[str] | None, among: Iterable[Case] = CASES, kind: str = "case") -> list[Case]:
    """The cases whose names start with one of the prefixes, which may also be given as one text with commas."""
    cases = {case.name: case for case in among}
    return [cases[name] for name in starting(only, cases, kind)]
