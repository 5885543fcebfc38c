"""An interpolation that is ready for any targets, on one device, on a team, or on a cluster's workers."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, reporter
from vkcompute.errors import ArgumentError
from vkcompute.geo._doubts import Doubts, runaways_of
from vkcompute.geo._input import columns_of, host_copy, is_missing
from vkcompute.geo._samples import SampleSet, check_shapes
from vkcompute.geo._targets import Targets
from vkcompute.operations.placement import device_among
from vkcompute.runtime.device import Device
from vkcompute.runtime.registry import DeviceLike
from vkcompute.scaling import lazy, sharing
from vkcompute.scaling.team import leaders, subteam, team_of

# Fills the targets' results, given their external variables. It tells how many systems were doubted, and how many of
# those were singular.
Solver = Callable[[Targets, np.ndarray, Progress | None], tuple[int, int]]

_FEWEST_TARGETS = 256  # in a piece


class Method(ABC):
    """A way to interpolate, with its arguments."""

    name: str
    results: int  # for each target
    has_drift = False
    is_slow_to_start = False  # then a CPU beside a GPU would not be ready before the end

    @abstractmethod
    def solvers(self, samples: SampleSet) -> Callable[[SampleSet], Solver]:
        """Checks the arguments against the samples, and gives what makes a solver from those on any device."""


class Interpolator:
    """The samples are checked and put on a device at first use, once in each process that this is sent to."""

    def __init__(
        self, method: Method, points: Any, values: Any, external: Any, missing: Any, device: DeviceLike
    ) -> None:
        self.method, self._given, self._missing, self._device = method, (points, values, external), missing, device
        self._lock = threading.Lock()
        self._samples: SampleSet | None = None
        self._ready: dict[Device, tuple[SampleSet, Solver]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        given = (None if data is None else np.asanyarray(data) for data in self._given)
        return Interpolator, (self.method, *given, self._missing, lazy.device_names(self._device))

    def detached(self, axes: int) -> "Interpolator":
        """For later, with a copy of the samples, so that the caller may change its own. Their shapes are checked now,
        against targets of so many axes, since that takes no device."""
        what, (points, values, external) = self.method.name, self._given
        device = device_among(self._device, points, values)
        points, values = (host_copy(data, f"{what}: {name}") for data, name in ((points, "points"), (values, "values")))
        check_shapes(points, values, what)
        if points.shape[1] != axes:
            raise ArgumentError(
                f"{what}: targets: expected {points.shape[1]} coordinates each, as the points have, got {axes}"
            )
        if external is not None:
            external = columns_of(external, values.shape, f"{what}: external").copy()
        return Interpolator(self.method, points, values, external, self._missing, device)

    def samples(self, targets: Any = None) -> SampleSet:
        """On the first device. Targets that are on a device choose that one."""
        with self._lock:
            if self._samples is None:
                points, values, external = self._given
                self._team = team_of(device_among(self._device, points, targets, values))
                samples = SampleSet(points, values, external, self._missing, self._team, self.method.name, targets)
                self._solver_for, self._samples = self.method.solvers(samples), samples
            return self._samples

    def at(self, given: Any, external: Any = None, progress: Progress | None = None) -> tuple[list[Any], Doubts]:
        """The method's results at targets."""
        what, samples = self.method.name, self.samples(given)
        targets = Targets(given, samples, self.method.results, what)
        externals = self._externals(external, targets, samples.columns.shape[1] - 1)
        team = leaders(self._team) if self.method.is_slow_to_start else self._team
        team = subteam(team, [samples.device]) if targets.stays else team
        counts, report = [(0, 0)], reporter(progress, what)
        steps = progress if len(team) == 1 else None

        def start(device: Device) -> sharing.Work:
            own, solve = self._on(device)
            return lambda rows, *out: solve(targets.piece(own, rows, out), externals[rows.start : rows.stop], steps)

        sharing.share_rows(
            team,
            targets.count,
            start,
            [whole.reshape(targets.count) for whole in targets.results()],
            least=_FEWEST_TARGETS,
            keep=lambda _, counted: counts.append(counted),
            progress=lambda done: report(f"{what} on {len(team)} devices", done, targets.count),
        )
        doubted, singular = np.sum(counts, axis=0).tolist()
        doubts = Doubts(targets.count, doubted, singular)
        if self.method.has_drift:
            doubts += runaways_of(np.asarray(targets.results()[0]), samples.columns[:, 0])
        return targets.results(), doubts

    def _on(self, device: Device) -> tuple[SampleSet, Solver]:
        if device not in self._ready:
            own = self.samples().on(device)
            self._ready[device] = own, self._solver_for(own)
        return self._ready[device]

    def _externals(self, given: Any, targets: Targets, variables: int) -> np.ndarray:
        what = self.method.name
        found = np.empty((targets.count, 0)) if given is None else columns_of(given, targets.shape, f"{what}: external")
        if found.shape[1] != variables:
            raise ArgumentError(
                f"{what}: external: the samples have {variables} variables, and the targets {found.shape[1]}"
            )
        return np.where(is_missing(found, self._missing, what), np.nan, found) if variables else found
