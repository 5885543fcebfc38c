"""Holding the library's cases against their references."""

from collections.abc import Callable, Iterable

import numpy as np

from vkcompute._case import Case, Problem
from vkcompute.check import _catalog
from vkcompute.check._guards import POISONS, Guards, unwritten
from vkcompute.check._report import Report, Result
from vkcompute.errors import Error, UnsupportedError
from vkcompute.runtime import registry
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.registry import DeviceLike

Progress = Callable[[str, int, int], None]  # what starts now, how many are done, and of how many


def check_cases(
    only: str | Iterable[str] | None = None, *, devices: DeviceLike = None, progress: Progress | None = None
) -> Report:
    """Run the library's cases, or those whose names start with `only`, on every device or on those given.

    `progress(label, done, total)` is called before each.
    """
    cases, chosen = _catalog.select(only), registry.several(devices)
    results: list[Result] = []
    for case in cases:
        problems = [case.problem(size, seed) for seed, size in enumerate(case.sizes)]
        for device in chosen:
            if progress:
                progress(f"{case.name} on {device.id}", len(results), len(cases) * len(chosen))
            results.append(max((verify(case, problem, device) for problem in problems), key=_severity))
    return Report(tuple(results), tuple(chosen), has_reference=True)


def _severity(result: Result) -> tuple[bool, bool, float]:
    return result.status == "failed", result.status == "not run", np.inf if result.error is None else result.error


def verify(case: Case, problem: Problem, device: Device) -> Result:
    """Run one problem with each poison, and judge it."""

    def failed(detail: str) -> Result:
        return Result(name=case.name, device=device.id, status="failed", tolerance=case.tolerance, detail=detail)

    runs = []
    for poison in POISONS:
        try:
            with Guards(device, poison) as guards:
                made = problem.bind(device, *map(device.array, problem.inputs))()
                runs.append(np.asarray(made))
                if overrun := guards.overrun({"the result": made} if isinstance(made, Array) else {}):
                    return failed(overrun)
        except UnsupportedError as error:
            return Result(name=case.name, device=device.id, status="not run", detail=str(error))
        except Error as error:
            return failed(str(error))
    first, second = runs
    repeats = np.array_equal(first, second)
    if not repeats and (missed := np.flatnonzero(unwritten(runs).reshape(first.size, -1).all(axis=1))).size:
        index = [int(at) for at in np.unravel_index(missed[0], first.shape)]
        return failed(f"{missed.size:,} elements of {first.shape} were never written, the first at {index}")
    worst = max(map(problem.judge, runs[:1] if repeats else runs))
    return Result(
        name=case.name,
        device=device.id,
        status="passed" if worst.error <= case.tolerance else "failed",
        error=worst.error,
        tolerance=case.tolerance,
        detail=f"in {first.shape} at {worst.where}",
    )
