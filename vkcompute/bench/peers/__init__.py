"""Other libraries doing the same work, checked and then timed on the same hardware and the same clock.

Each module of this package is imported only if its library is there. It has `VERSIONS`, and `entries(problem)`, which
yields the ways in which the library can do a problem.
"""

import contextlib
import importlib
import warnings
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from vkcompute.bench import _timing
from vkcompute.bench.results import PeerResult
from vkcompute.errors import UnavailableError
from vkcompute.operations.case import Case, Problem
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import info_of

_ON_CUDA, _ON_HOST = ("_npp", "_cub", "_cupy", "_torch"), ("_scipy", "_opencv", "_skimage")
_ON_THE_WALL = ("_scipy", "_skimage")  # from NumPy to NumPy, a library on the host is a peer of a GPU too
_ON_VULKAN = ("_kompute",)  # their `entries` also take the device's name


class Entry(NamedTuple):
    """`step` works on data that is already where, and in the form that, the library likes best."""

    name: str
    step: Callable[[], Any]
    fetch: Callable[[Any], Any] = np.asarray  # what the step returned, laid out as our result is


class Peers:
    """A peer is timed once for a problem and a card, however many APIs reach that card."""

    def __init__(self, versions: dict[str, str]) -> None:
        self._versions = versions
        self._known: dict[tuple[str, tuple[int, ...], int | str | None], list[PeerResult]] = {}

    def beside(self, case: Case, problem: Problem, device: Device, effort: _timing.Effort) -> list[PeerResult]:
        def time_all(names: tuple[str, ...], place: _Host, *more: str) -> Iterator[PeerResult]:
            for module in self._installed(names):
                name = next(iter(module.VERSIONS))
                try:
                    for entry in module.entries(problem, *more):
                        name = entry.name
                        yield _checked_timing(case, problem, entry, place, effort)
                except Exception as error:  # another library's, of any type; it is reported beside the result
                    yield PeerResult(name, None, f"{type(error).__name__}: {error}")

        def timed(where: int | str | None, names: tuple[str, ...], place: _Host, *more: str) -> list[PeerResult]:
            key = (case.name, problem.inputs[0].shape, where)
            if key not in self._known:
                with place.current():
                    self._known[key] = list(time_all(names, place, *more))
            return self._known[key]

        found = []
        if not device.is_gpu:
            found += timed(None, _ON_HOST, _Host())
        elif (card := _cuda_number(device)) is not None:
            found += timed(card, (*_ON_CUDA, *(_ON_THE_WALL if case.clock == "wall" else ())), _Card(card))
        if case.name.startswith("render/"):  # on the host beside any device, since nothing here traces on a GPU
            found += timed("embree", ("_embree",), _Host())
        if case.name.startswith("engine/") and _same_model(device, "vulkan"):
            found += timed(device.name, _ON_VULKAN, _Host(), device.name)
        return found

    def _installed(self, names: tuple[str, ...]) -> Iterator[ModuleType]:
        for name in names:
            try:
                with warnings.catch_warnings(action="ignore"):
                    module = importlib.import_module(f"{__name__}.{name}")
            except (ImportError, OSError):
                continue
            self._versions |= module.VERSIONS
            yield module


def _same_model(device: Device, api: str) -> Device | None:
    """This card as an API lists it, or one of the same model."""
    try:
        cards = [device] if device.api == api else registry.matching(api)
    except UnavailableError:
        return None
    return next((card for card in cards if card.name == device.name), None)


def _cuda_number(device: Device) -> int | None:
    card = _same_model(device, "cuda")
    return int(info_of(card).unrestricted_id.partition(":")[2]) if card else None


class _Host:
    def current(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def wait(self) -> None:
        pass

    def resident(self, step: Callable[[], Any], effort: _timing.Effort) -> _timing.Timing:
        return _timing.sample(lambda: _timing.wall_ms(step, self.wait), effort)


class _Card(_Host):
    def __init__(self, number: int) -> None:
        self._cuda, self._number = importlib.import_module("cupy").cuda, number

    def current(self) -> contextlib.AbstractContextManager[object]:
        return self._cuda.Device(self._number)

    def wait(self) -> None:
        self._cuda.Stream.null.synchronize()

    def resident(self, step: Callable[[], Any], effort: _timing.Effort) -> _timing.Timing:
        def run_ms(count: int) -> float:
            start, end = self._cuda.Event(), self._cuda.Event()
            step()  # the card is busy when the clock starts
            start.record()
            for _ in range(count):
                step()
            end.record()
            end.synchronize()
            return self._cuda.get_elapsed_time(start, end)

        count = _timing.batch_size(run_ms(1))
        return _timing.sample(lambda: run_ms(count), effort).each(count)


def _checked_timing(case: Case, problem: Problem, entry: Entry, place: _Host, effort: _timing.Effort) -> PeerResult:
    worst = problem.judge_peer(entry.fetch(entry.step()))
    if worst.error > case.tolerance:
        return PeerResult(entry.name, None, f"gives another answer at {worst.where}")
    if case.clock == "device":
        timing = place.resident(entry.step, effort)
    else:
        timing = _timing.on_wall(entry.step, place.wait, effort)
    return PeerResult(entry.name, timing.each(problem.calls).ms)
