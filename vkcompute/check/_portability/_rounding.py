"""How far rounding alone may move a shader's outputs, as a second simulation shows in which every sum errs upwards."""

import functools

import numpy as np

from vkcompute.check._compare import errors_of
from vkcompute.check._simulated import Watched
from vkcompute.simulator import Budget, HostLaunch, Outcome, Subgroups, simulate

_MARGIN = 2

Leeway = list[np.ndarray | float]  # for each part of an output


class Rounding:
    """The second simulation runs only when a difference needs explaining."""

    def __init__(self, launch: HostLaunch, subgroups: Subgroups, plain: Outcome) -> None:
        self._launch, self._subgroups, self._plain = launch, subgroups, plain

    def of_each(self, output: Watched) -> Leeway:
        """What adding floats in another order may do to each number."""
        return [_MARGIN * (each + np.median(each)) if each.size else 0.0 for each in self._moved(output)]

    def of_any(self, output: Watched) -> Leeway:
        """The most that it does to any number. That also holds for ties, and for groups that were not simulated."""
        return [_MARGIN * float(each.max(initial=0)) for each in self._moved(output)]

    @functools.cached_property
    def _rounded_up(self) -> Outcome:
        budget = Budget(0, 2 * self._plain.steps, self._plain.groups)
        return simulate(self._launch, self._subgroups, budget, rounds_up=True)

    def _moved(self, output: Watched) -> list[np.ndarray]:
        if self._rounded_up.unfinished:
            return []
        plain, nudged = (output.contents.parts(output.output_of(each).data) for each in (self._plain, self._rounded_up))
        return [np.nan_to_num(errors_of(*pair), posinf=0) for pair in zip(plain, nudged, strict=True)]
