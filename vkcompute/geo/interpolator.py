"""An interpolation that is ready for any targets, on one device, on a team, or on a cluster's workers."""

import dataclasses
import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress, reporter
from vkcompute.errors import ArgumentError
from vkcompute.formats.gis.layers import Box, Grid, centres
from vkcompute.geo._input import columns_of, numbers
from vkcompute.geo._samples import SampleSet, check_shapes
from vkcompute.geo.diagnostics import Diagnostics, out_of_range
from vkcompute.geo.targets import Targets
from vkcompute.operations import adopted, device_among
from vkcompute.runtime import Device, DeviceLike
from vkcompute.scaling import lazy, sharing
from vkcompute.scaling.team import leaders, subteam, team_of

_FEWEST_TARGETS = 256  # in a piece


@dataclasses.dataclass
class Solver(ABC):
    """A method whose arguments suit the samples, ready on their device."""

    samples: SampleSet

    @abstractmethod
    def run(self, targets: Targets, progress: Progress | None) -> Diagnostics:
        """Fill the targets' results."""


class Method(ABC):
    """A way to interpolate, with its arguments."""

    name: str
    results: int  # for each target
    has_drift = False
    is_slow_to_start = False  # then a CPU beside a GPU would not be ready before the end

    @abstractmethod
    def solver(self, samples: SampleSet) -> Solver:
        """Check the arguments against the samples."""


class Interpolator:
    """The samples are checked and put on a device at first use, once in each process that this is sent to."""

    def __init__(
        self, method: Method, points: Any, values: Any, external: Any, missing: Any, device: DeviceLike
    ) -> None:
        self.method, self._given, self._missing, self._device = method, (points, values, external), missing, device
        self._lock = threading.Lock()
        self._solvers: dict[Device, Solver] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        given = (None if data is None else np.asanyarray(data) for data in self._given)
        return Interpolator, (self.method, *given, self._missing, lazy.device_names(self._device))

    def detached(self, axes: int) -> "Interpolator":
        """For later, with a copy of the samples, so that the caller may change its own. Their shapes are checked now,
        against targets of so many axes, since that takes no device."""
        what, (points, values, external) = self.method.name, self._given
        device = device_among(self._device, points, values)
        points = numbers(adopted(points), f"{what}: points").copy()
        values = numbers(adopted(values), f"{what}: values").copy()
        check_shapes(points, values, what)
        if points.shape[1] != axes:
            raise ArgumentError(
                f"{what}: targets: expected {points.shape[1]} coordinates each, as the points have, got {axes}"
            )
        if external is not None:
            external = columns_of(external, values.shape, f"{what}: external").copy()
        return Interpolator(self.method, points, values, external, self._missing, device)

    def _first_solver(self, targets: Any) -> Solver:
        """On the first device. Targets that are on a device choose that one."""
        with self._lock:
            if not self._solvers:
                points, values, external = self._given
                self._team = team_of(device_among(self._device, points, targets, values))
                samples = SampleSet(points, values, external, self._missing, self._team, self.method.name, targets)
                self._first = self._solvers[samples.device] = self.method.solver(samples)
            return self._first

    def at(self, given: Any, external: Any = None, progress: Progress | None = None) -> tuple[list[Any], Diagnostics]:
        """The method's results at targets."""
        what, first = self.method.name, self._first_solver(given)
        samples = first.samples
        targets = Targets(given, samples, self.method.results, external, self._missing)
        team = leaders(self._team) if self.method.is_slow_to_start else self._team
        team = subteam(team, [samples.device]) if targets.is_on_device else team
        diagnostics: list[Diagnostics] = []
        report, own_progress = reporter(progress, what), progress if len(team) == 1 else None

        def start(device: Device) -> sharing.Work:
            if device not in self._solvers:
                self._solvers[device] = dataclasses.replace(first, samples=samples.on(device))
            solver = self._solvers[device]
            return lambda rows, *out: solver.run(targets.piece(solver.samples, rows, out), own_progress)

        sharing.share_rows(
            team,
            targets.count,
            start,
            [whole.reshape(targets.count) for whole in targets.results()],
            least=_FEWEST_TARGETS,
            keep=lambda _, found: diagnostics.append(found),
            progress=lambda done: report(f"{what} on {len(team)} devices", done, targets.count),
        )
        if self.method.has_drift:
            diagnostics.append(out_of_range(np.asarray(targets.results()[0]), samples.columns[:, 0]))
        return targets.results(), sum(diagnostics, Diagnostics())

    def in_block(
        self, grid: Grid | None, where: Box | np.ndarray, external: np.ndarray | None, progress: Progress | None = None
    ) -> tuple[list[np.ndarray], Diagnostics]:
        """At points, or in a box of the grid whose axes, like the results', run z, y, x as in a file."""
        return self.at(centres(grid, where) if grid and isinstance(where, tuple) else where, external, progress)
