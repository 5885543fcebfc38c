"""The combinations of some named values, and the order in which a search takes them."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from vkcompute.base import wording
from vkcompute.bench.expressions import Expression
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.operations.tuned import Value

Values = dict[str, Value]
Restriction = str | Callable[[Values], object]

_MOST_COMBINATIONS = 1_000_000
_FIRST_AT_RANDOM, _EACH_AT_RANDOM = 4, 4  # of a search's picks: so many at its start, and then one in so many


def at(given: Any, values: Mapping[str, Value]) -> Any:
    """An argument that may be a function of the values."""
    return given(dict(values)) if callable(given) else given


class Space:
    """`combinations` has those that meet every restriction."""

    def __init__(
        self, choices: Mapping[str, Iterable[Any]], what: str, restrictions: Restriction | Iterable[Restriction] = ()
    ) -> None:
        self.choices = {name: _listed(name, values, what) for name, values in wording.by_name(choices, what).items()}
        if not self.choices:
            raise ArgumentError(f"{what}: expected at least one name with its values, such as TILE=8,16,32")
        if (total := math.prod(map(len, self.choices.values()))) > _MOST_COMBINATIONS:
            raise ArgumentError(f"{what}: make {total:,} combinations, and the most is {_MOST_COMBINATIONS:,}")
        is_one = isinstance(restrictions, str) or not isinstance(restrictions, Iterable)
        tests = [self._test(each) for each in ([restrictions] if is_one else restrictions)]  # type: ignore[union-attr]
        every = (dict(zip(self.choices, each, strict=True)) for each in itertools.product(*self.choices.values()))
        self.combinations = [values for values in every if all(test(dict(values)) for test in tests)]
        self.restricted = total - len(self.combinations)
        if not self.combinations:
            raise ArgumentError(f"restrictions: none of {wording.counted(total, 'combination')} meets them all")

    def _test(self, restriction: object) -> Callable[[Values], object]:
        if isinstance(restriction, str):
            return Expression(restriction, self.choices, "restriction")
        if not callable(restriction):
            raise ArgumentTypeError(f'restrictions: expected "X * Y <= 256" or a function, got {restriction!r:.80}')
        return restriction


def _listed(name: object, given: object, what: str) -> list[Value]:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"{what}: expected names as str, got {name!r:.80}")
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise ArgumentTypeError(f"{what}: {name}: expected a list of values, got {given!r:.80}")
    values = [value.item() if isinstance(value, np.generic) else value for value in given]  # type: ignore[attr-defined]
    for value in values:
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise ArgumentTypeError(f"{what}: {name}: expected finite numbers, bools or words, got {value!r:.80}")
    if not values:
        raise ArgumentError(f"{what}: {name}: expected at least one value")
    return list({repr(value): value for value in values}.values())  # to a macro, 1 and 1.0 differ


class Climb:
    """An order for a search that may be cut short: mostly what lies nearest the quickest so far, at times any other.

    It comes to every combination in the end. Values that stand side by side in their list count as near.
    """

    def __init__(self, space: Space) -> None:
        places = {name: {repr(value): i for i, value in enumerate(values)} for name, values in space.choices.items()}
        self._places = np.array([[places[name][repr(each[name])] for name in each] for each in space.combinations])
        self._left = np.random.default_rng(0).permutation(len(self._places))
        self._best: tuple[float, int] | None = None

    def pick(self) -> int:
        """The number of a combination that has not been picked yet."""
        picks, chosen = len(self._places) - len(self._left), 0
        if self._best and picks >= _FIRST_AT_RANDOM and (picks + 1) % _EACH_AT_RANDOM:
            chosen = int(np.abs(self._places[self._left] - self._places[self._best[1]]).sum(axis=1).argmin())
        number, self._left = int(self._left[chosen]), np.delete(self._left, chosen)
        return number

    def note(self, number: int, ms: float) -> None:
        self._best = min(self._best or (ms, number), (ms, number))
