"""Checking, then timing, each case on each device."""

import functools
from collections.abc import Iterable

from vkcompute.base.arguments import Progress
from vkcompute.bench import _timing
from vkcompute.bench._measure import measure
from vkcompute.bench.peers import Peers
from vkcompute.bench.results import REFERENCE, Ceilings, Result, Run
from vkcompute.check import catalog
from vkcompute.check.cases import verify
from vkcompute.errors import Error
from vkcompute.operations.case import Case, Problem, Size
from vkcompute.runtime import Device

_COPY, _FMA = "engine/copy", "engine/fma"
_SEED = 0


def timed_cases(only: Iterable[str] | None) -> list[Case]:
    return catalog.select(only, (case for case in catalog.CASES if case.timed), "timed case")


def run(found: Run, cases: list[Case], with_peers: bool, progress: Progress) -> None:
    """Add the results to `found` as they come. The ceilings are measured first, among the cases or not."""
    devices, peers = found.devices, Peers(found.peer_versions)
    wanted = [case.name for case in cases]
    queue = [*timed_cases([_COPY, _FMA]), *(case for case in cases if case.name not in (_COPY, _FMA))]
    for number, case in enumerate(queue):
        problem_of = functools.cache(case.problem)  # devices of one kind share it, and its answers
        for at, device in enumerate(devices):
            progress(f"{case.name} on {device.id}", number * len(devices) + at, len(queue) * len(devices))
            size, effort = _size_and_effort(case, device, found.quick)
            problem = problem_of(size, _SEED)
            result = _checked_timing(case, problem, device, effort)
            _rate_against_ceilings(result, problem, found.ceilings[device.id])
            if case.name in wanted:
                if with_peers and result.ok:
                    result.peers = peers.beside(case, problem, device, effort)
                found.results.append(result)


def run_references(found: Run, cases: list[Case], progress: Progress) -> None:
    """What is left to time with no device. The engine's own cases have no reference worth timing."""
    algorithms = [case for case in cases if case.has_reference and not case.name.startswith("engine/")]
    for number, case in enumerate(algorithms):
        progress(f"{case.name} in NumPy", number, len(algorithms))
        assert case.timed
        problem = case.problem(case.timed.quick, _SEED)
        ms, spread = _timing.on_wall(problem.reference, lambda: None, _timing.QUICK)
        shape = problem.inputs[0].shape
        found.results.append(
            Result(case=case.name, device=REFERENCE, ok=True, shape=shape, clock="wall", total_ms=ms, spread=spread)
        )


def _size_and_effort(case: Case, device: Device, quick: bool) -> tuple[Size, _timing.Effort]:
    assert case.timed
    if quick:
        return case.timed.quick, _timing.QUICK
    return (case.timed.gpu, _timing.THOROUGH) if device.is_gpu else (case.timed.cpu, _timing.BRISK)


def _checked_timing(case: Case, problem: Problem, device: Device, effort: _timing.Effort) -> Result:
    """A wrong result gets no time."""
    verdict = verify(case, problem, device)
    result = Result(
        case=case.name,
        device=device.id,
        ok=verdict.status == "passed",
        shape=problem.inputs[0].shape,
        clock=case.clock,
        error=verdict.error,
        tolerance=case.tolerance,
    )
    if not result.ok:
        result.detail = verdict.detail
        return result
    try:
        measure(case, problem, device, effort, result)
    except Error as error:
        result.ok, result.detail = False, str(error)
    return result


def _rate_against_ceilings(result: Result, problem: Problem, ceilings: Ceilings) -> None:
    """Record the result as a ceiling if it measures one, and its share of the ceiling that it comes nearest."""
    if not result.device_ms or result.clock != "device":
        return
    gb_s, gflop_s = problem.nbytes / result.device_ms / 1e6, problem.operations / result.device_ms / 1e6
    if result.case == _COPY:
        ceilings.copy_gb_s = gb_s
    elif result.case == _FMA:
        ceilings.fma_gflop_s = gflop_s
    rates = (("copy", gb_s, ceilings.copy_gb_s), ("fma", gflop_s, ceilings.fma_gflop_s))
    if shares := [(rate / most, name) for name, rate, most in rates if most]:
        result.ceiling_share, result.ceiling = max(shares)
