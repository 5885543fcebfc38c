"""A device's rates of copying and of multiply-adds, and how near a result comes to them."""

from vkcompute.bench import _timing
from vkcompute.bench._measure import WrongResultError, measure_briefly
from vkcompute.bench.results import Ceilings, Result
from vkcompute.check import engine_cases
from vkcompute.errors import Error
from vkcompute.runtime import Device
from vkcompute.runtime.internals import memo_of

COPY, FMA = "engine/copy", "engine/fma"


def rate(result: Result, nbytes: float, operations: float, ceilings: Ceilings) -> None:
    """Record a replayed result's share of the ceiling that it comes nearest."""
    assert result.device_ms
    amounts = (("copy", nbytes, ceilings.copy_gb_s), ("fma", operations, ceilings.fma_gflop_s))
    if shares := [(amount / result.device_ms / 1e6 / most, name) for name, amount, most in amounts if most]:
        result.ceiling_share, result.ceiling = max(shares)


def complete(ceilings: Ceilings, device: Device, nbytes: float, operations: float) -> None:
    """Measure those that such work is held against."""
    if nbytes:
        ceilings.copy_gb_s = _measured(COPY, device)
    if operations:
        ceilings.fma_gflop_s = _measured(FMA, device)


def _measured(name: str, device: Device) -> float | None:
    """Once for each device, so that all of a program's shares are of the same ceiling. None if the case fails there."""
    known = memo_of(device)
    if (key := (__name__, name)) not in known:
        case = next(case for case in engine_cases.CASES if case.name == name)
        assert case.timed
        problem = case.problem(case.timed.gpu if device.is_gpu else case.timed.cpu, 0)
        try:
            _, replay = measure_briefly(case, problem, device, _timing.THOROUGH if device.is_gpu else _timing.BRISK)
            known[key] = (problem.nbytes if name == COPY else problem.operations) / replay.ms / 1e6
        except (Error, WrongResultError):
            known[key] = None
    return known[key]
