"""Checking, then timing, each case on each device."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed

from vkcompute.base import host_memory
from vkcompute.base.arguments import Progress
from vkcompute.bench import _timing, ceilings, commands, peaks
from vkcompute.bench._measure import WrongResultError, measure, measure_process
from vkcompute.bench.ceilings import COPY, FMA
from vkcompute.bench.peers import Peers
from vkcompute.bench.results import REFERENCE, Ceilings, NotRun, Result, Run
from vkcompute.check import catalog
from vkcompute.check.cases import verify
from vkcompute.errors import Error
from vkcompute.geo import DataWarning
from vkcompute.operations.case import Case, Problem, Size
from vkcompute.runtime import Device

_SEED = 0
_ROOM_FOR_ALL = 48 << 30  # bytes of a host that can keep every case's inputs and answers at once, with much to spare

_Checked = dict[Device, tuple[Problem, Result]]  # of one case, whose results have no times yet


def timed_cases(only: Iterable[str] | None) -> list[Case]:
    every = *peaks.CASES, *catalog.CASES, *commands.CASES
    return catalog.select(only, (case for case in every if case.timed), "timed case")


def run(found: Run, cases: list[Case], with_peers: bool, progress: Progress) -> None:
    """Add the results to `found` as they come. The ceilings are measured first, among the cases or not."""
    devices, peers = found.devices, Peers(found.peer_versions) if with_peers else None
    wanted = [case.name for case in cases]
    queue = [*timed_cases([COPY, FMA]), *(case for case in cases if case.name not in (COPY, FMA))]
    is_large = not found.quick and any(device.is_gpu for device in devices)
    ahead = _check_ahead(found, queue, peers, progress) if is_large and host_memory.total() > _ROOM_FOR_ALL else {}
    for number, case in enumerate(queue):
        checked, problem_of = ahead.pop(case.name, {}), _problems(case)
        for at, device in enumerate(devices):
            progress(f"{case.name} on {device.id}", number * len(devices) + at, len(queue) * len(devices))
            if lack := peaks.why_not_offered(case, device):
                found.not_run.append(NotRun(case.name, device.id, lack))
                continue
            size, effort = _size_and_effort(case, device, found.quick)
            problem, result = checked.get(device) or _check(case, problem_of(size), size, device)
            if result.ok:
                _time(case, problem, device, effort, result)
            _rate_against_ceilings(result, problem, found.ceilings[device.id])
            if case.name in wanted:
                if peers and result.ok:
                    result.peers = peers.beside(case, problem, device, effort)
                found.results.append(result)


def run_references(found: Run, cases: list[Case], progress: Progress) -> None:
    """What is left to time with no device. The engine's own cases have no reference worth timing."""
    algorithms = [case for case in cases if case.has_reference and not case.name.startswith("engine/")]
    for number, case in enumerate(algorithms):
        progress(f"{case.name} in NumPy", number, len(algorithms))
        assert case.timed
        problem = case.problem(case.timed.quick, _SEED)
        result = _new_result(case, problem, case.timed.quick, REFERENCE)
        timing = _timing.on_wall(problem.reference, lambda: None, _timing.QUICK)
        result.clock, result.data = "wall", "numpy"
        result.call_ms, result.call_spread = result.total_ms, result.spread = timing
        found.results.append(result)


def _problems(case: Case) -> Callable[[Size], Problem]:
    """Devices of one kind share a problem, and so its answers."""
    return functools.cache(lambda size: case.problem(size, _SEED))


def _check_ahead(found: Run, cases: list[Case], peers: Peers | None, progress: Progress) -> dict[str, _Checked]:
    """Check all the cases on the GPUs before any is timed.

    References and compiling take most of a run. Here they overlap, which they must not while a clock runs.
    """

    def prepared(case: Case) -> Problem:
        assert case.timed
        (problem := case.problem(case.timed.gpu, _SEED)).prepare()
        return problem

    gpus, checked = [device for device in found.devices if device.is_gpu], {}
    threads: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))  # a family's cases share inputs
    try:
        problems = {threads[case.name.partition("/")[0]].submit(prepared, case): case for case in cases}
        builds = [threads["peers"].submit(build) for build in (peers.builds(cases, gpus) if peers else ())]
        for number, problem in enumerate(as_completed(problems)):
            case = problems[problem]
            progress(f"checking {case.name}", number, len(cases))
            assert case.timed
            able = [gpu for gpu in gpus if not peaks.why_not_offered(case, gpu)]
            checked[case.name] = {gpu: _check(case, problem.result(), case.timed.gpu, gpu) for gpu in able}
        for build in builds:
            build.exception()  # a failure comes again where the peer is timed, and is reported there
    finally:
        for thread in threads.values():
            thread.shutdown(wait=False, cancel_futures=True)
    return checked


def _size_and_effort(case: Case, device: Device, quick: bool) -> tuple[Size, _timing.Effort]:
    assert case.timed
    if quick:
        return case.timed.quick, _timing.QUICK
    return (case.timed.gpu, _timing.THOROUGH) if device.is_gpu else (case.timed.cpu, _timing.BRISK)


def _new_result(case: Case, problem: Problem, size: Size, device: str) -> Result:
    assert case.timed
    shape, words = problem.inputs[0].shape, case.timed.in_words(size)
    return Result(case=case.name, device=device, ok=True, shape=shape, size=words, clock=case.clock, data=case.data)


def _check(case: Case, problem: Problem, size: Size, device: Device) -> tuple[Problem, Result]:
    """No guard reaches into another process, so a command is judged only by its timed run."""
    result = _new_result(case, problem, size, device.id)
    result.tolerance = case.tolerance
    if case.data != "file":
        verdict = verify(case, problem, device)
        result.ok, result.error = verdict.status == "passed", verdict.error
        result.detail = "" if result.ok else verdict.detail
    return problem, result


def _time(case: Case, problem: Problem, device: Device, effort: _timing.Effort, result: Result) -> None:
    """A wrong result gets no time."""
    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # of systems solved again
            (measure_process if case.data == "file" else measure)(case, problem, device, effort, result)
    except (Error, WrongResultError) as error:
        result.ok, result.detail = False, str(error)


def _rate_against_ceilings(result: Result, problem: Problem, measured: Ceilings) -> None:
    """Record the result as a ceiling if it measures one, and its share of the ceiling that it comes nearest."""
    if not result.device_ms or result.clock != "device":
        return
    if isinstance(problem, peaks.Peak):
        result.gflop_s = problem.operations / result.device_ms / 1e6 or None
        result.gb_s = problem.shared_bytes / result.device_ms / 1e6 or None
        return
    if result.case == COPY:
        measured.copy_gb_s = problem.nbytes / result.device_ms / 1e6
    elif result.case == FMA:
        measured.fma_gflop_s = problem.operations / result.device_ms / 1e6
    ceilings.rate(result, problem.nbytes, problem.operations, measured)
