"""One call of a user's shader, and which of its outputs count."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from vkcompute.base import wording
from vkcompute.base.arguments import whole_number
from vkcompute.check.trials import Counts, Difference, Output, Trial, invocations_of
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.toolchain.shader import Shader


class Judging(NamedTuple):
    """As for `cross_check`. `scratch` names the outputs whose content means nothing."""

    expected: Mapping[str, Any] | None
    partial: list[str]
    scratch: list[str]
    rtol: float | None
    atol: float | None


def names_in(given: str | Iterable[str], what: str) -> list[str]:
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"{what}: expected the names of buffers, got {given!r:.80}")
    return names  # type: ignore[return-value]


def launch_size(shader: Shader, invocations: Counts | None, groups: Counts | None) -> Counts:
    counts = invocations_of(shader, invocations, groups)
    if counts is None:
        raise ArgumentTypeError(f"{shader.name}: expected the number of invocations, or else of groups")
    sizes = list(counts) if np.iterable(counts) else [counts]  # type: ignore[arg-type]
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{shader.name}: invocations: expected one to three ints, got {counts!r:.80}")
    sizes = [whole_number(size, 0, 1 << 32, f"{shader.name}: invocations") for size in sizes]
    return tuple(sizes) if np.iterable(counts) else sizes[0]


def amount(value: Any, what: str) -> float:
    """A count of bytes or operations, for which None is 0."""
    if value is None:
        return 0.0
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise ArgumentTypeError(f"{what}: expected a number, got {value!r:.80}")
    if not 0 < value < 2.0**100:
        raise ArgumentError(f"{what}: expected a finite number above 0, got {value!r:.80}")
    return float(value)


class JudgedCall(Trial):
    """`judged` names the outputs that count."""

    def __init__(self, shader: Shader, invocations: Counts, arguments: Mapping[str, Any], judging: Judging) -> None:
        super().__init__(shader, invocations, arguments, judging.expected, judging.partial, judging.rtol, judging.atol)
        known = [host.name for host in self.arguments.hosts]
        for name in judging.scratch:
            if not any(_is_part_of(each, name) for each in known):
                raise ArgumentError(
                    f"{shader.name}: scratch: no output {name!r}; {wording.choices(name, self.contents)}"
                )
        self.judged = [each for each in self.contents if not any(_is_part_of(each, name) for name in judging.scratch)]
        if both := self.answers.keys() - self.judged:
            raise ArgumentError(f"{shader.name}: {min(both)} has an expected answer, so it cannot be scratch")
        if not self.judged:
            raise ArgumentError(f"{shader.name}: scratch names every output, so nothing would be checked")

    def difference(self, name: str, got: Output, wanted: Output) -> Difference:
        """Most outputs that are compared here are the very same, which is far quicker to tell."""
        if is_identical(got.data, wanted.data):
            return Difference(0.0, 0.0, 0.0)
        return super().difference(name, got, wanted)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its largest argument, which stands for the size of the work."""
        arrays = (each.data.shape for each in (*self.arguments.buffers, *self.arguments.referenced))
        return max((*arrays, *(each.layout.shape for each in self.arguments.textures)), key=math.prod)


def is_identical(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first.reshape(-1).view(np.uint8), second.reshape(-1).view(np.uint8))


def in_words(name: str, found: Difference, basis: str) -> str:
    return f"{name} differs from {basis} at {found.where}: got {found.got}, expected {found.wanted}"


def _is_part_of(output: str, name: str) -> bool:
    return output == name or output.startswith((f"{name}[", f"{name}."))
