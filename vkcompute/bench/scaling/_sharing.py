"""Trials that set two times side by side."""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from vkcompute import geo
from vkcompute.base.libraries import require
from vkcompute.bench import _timing
from vkcompute.bench.results import Trial
from vkcompute.bench.scaling import _work
from vkcompute.bench.scaling._work import Work
from vkcompute.errors import UnavailableError
from vkcompute.geo.types import LazyArray
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import info_of
from vkcompute.scaling.team import Team

Maker = Callable[[float], Work]
_ROUNDS = 5


def _in_turn(trial: Trial, first: Callable[[], Any], second: Callable[[], Any], rounds: int = _ROUNDS) -> None:
    """So that a change in the machine's load falls on both."""
    times = [[_timing.Calls([call]).next_ms() for call in (first, second)] for _ in range(rounds)]
    trial.base_ms, trial.ms = np.median(times, axis=0).tolist()


def _agree(trial: Trial, first: np.ndarray, second: np.ndarray, tolerance: float, spared: float) -> bool:
    if first.shape != second.shape:
        trial.ok, trial.detail = False, f"the results have the shapes {first.shape} and {second.shape}"
    elif (share := np.mean(~(np.maximum(first, second) - np.minimum(first, second) <= tolerance))) > spared:
        trial.ok, trial.detail = False, f"{share:.2%} of the results differ by over {tolerance:g}"
    return bool(trial.ok)


def _growth(make: Maker, trial: Trial, device: Device, scale: float) -> None:
    works = make(scale / 10), make(scale)
    small, large = (work.bind(device) for work in works)
    small(), large()
    _in_turn(trial, small, large)
    trial.detail = f"{works[0].what}; {works[1].what}"


def _beside_a_cpu(make: Maker, trial: Trial, device: Device, scale: float) -> None:
    processor = next((each for each in registry.devices() if info_of(each).kind == "cpu"), None)
    if not device.is_gpu or processor is None:
        raise UnavailableError("needs a GPU, and a driver on the CPU")
    work, team = make(scale), Team([device, processor])
    if _agree(trial, work.bind(device)(), work.bind(Team(team))(), work.tolerance, work.spared):
        _in_turn(trial, work.bind(device), work.bind(team))
        trial.detail = f"{work.what}; {processor.id} did {team.shares[processor.id]:.1%}"


def _workers(trial: Trial, device: Device, scale: float) -> None:
    """The same size on any machine, but for a quick run."""
    from vkcompute import cluster

    require("distributed", "a cluster")
    processor = next((each for each in (device, *registry.devices()) if info_of(each).kind == "cpu"), None)
    if processor is None:
        raise UnavailableError("needs a driver on the CPU")
    side, trial.device = 8 * round(128 * math.sqrt(min(128 * scale, 1))), processor.id
    given = *_work.samples(10_000, 100), geo.Grid((0, 0), 100 / side, (side, side)), _work.MODEL, 12
    with cluster.local([processor.id], threads=1) as one, cluster.local([processor.id] * 2, threads=1) as two:
        calls = [
            lambda client=client: cast(LazyArray, geo.krige(*given, chunks=side // 8).estimate).compute(
                scheduler=client
            )
            for client in (one, two)
        ]
        if _agree(trial, calls[0](), calls[1](), 1e-6, 0):
            _in_turn(trial, calls[0], calls[1], 3)
            trial.detail = f"kriging 10,000 samples onto {side}², on one worker of one thread and on two"


_FAMILIES: dict[str, Maker] = {
    "image": _work.filtering,
    "mesh": _work.meshing,
    "krige": _work.kriging,
    "render": _work.tracing,
}
_FROM_ALL: dict[str, Maker] = {"krige-global": _work.global_kriging, "idw-all": _work.weighting}
TRIALS: dict[str, Callable[[Trial, Device, float], None]] = {
    **{f"growth/{name}": functools.partial(_growth, make) for name, make in (_FAMILIES | _FROM_ALL).items()},
    **{f"team/{name}": functools.partial(_beside_a_cpu, make) for name, make in _FAMILIES.items()},
    "team/idw-all": functools.partial(_beside_a_cpu, lambda scale: _work.weighting(8 * scale)),
    "workers/krige": _workers,
}
