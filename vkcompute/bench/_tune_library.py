"""Searching the `Tunable`s of the library's operations on one device, a constant at a time."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean, median
from typing import Any

from vkcompute.base.arguments import Progress, reporter, starting
from vkcompute.bench._candidates import Rejected
from vkcompute.bench._measure import WrongResultError, measure_briefly
from vkcompute.bench._searching import ROUNDS, Limits, OutOfTimeError, combined, keep, telling_if_interrupted
from vkcompute.bench._timing import BRISK, Timing
from vkcompute.bench._tuning_reports import Candidate, ConstantSearch, LibraryTuning
from vkcompute.bench._worker import NoWorkerError, Worker
from vkcompute.check import catalog
from vkcompute.check.cases import verify
from vkcompute.geo import DataWarning
from vkcompute.operations import tuned
from vkcompute.operations.case import Case, Problem
from vkcompute.operations.dispatch import OPERATIONS, Operation
from vkcompute.runtime import Device, registry
from vkcompute.runtime.internals import forget_plans

_Times = list[Timing]  # of each case's call, and of its replay if it has one

_LEAST_GAIN = 0.03  # for which a default is given up
_MOST_LOSS = 0.05  # in any one time, for a gain in their mean
_KEPT_PROBLEMS = 4
_NO_TIME = "not searched for want of time"


def tune_library(
    device: Device | str | None = None,
    *,
    only: str | Iterable[str] | None = None,
    budget: float | None = None,
    timeout: float | None = None,
    store: bool = True,
    progress: Progress | None = None,
) -> LibraryTuning:
    """Time the library's operations with other constants, and keep those that are clearly quicker on this device.

    The operations use them from then on, in this process and in later ones, until the driver or the library changes.
    `only` has the starts of names such as "image/filter:BOX_QUADS". The rest are as for `tune`.

        print(vkc.bench.tune_library("vulkan:0", only="image", budget=60))
    """
    limits, step = Limits(budget, timeout), reporter(progress, "tune_library")
    known = {f"{op.name}:{name}".lower(): (op, name) for op in OPERATIONS.values() for name in op.tunables}
    wanted = [known[name] for name in starting(only, sorted(known), "tunable constant")]
    chosen = registry.device(device)
    searches: list[ConstantSearch] = []
    notes: list[str] = []
    stored = None

    def report() -> LibraryTuning:
        return LibraryTuning(device=chosen, stored=stored, notes=tuple(notes), _searches=tuple(searches))

    forget_plans(chosen)  # so that the stored values are read anew
    settings = {operation: dict(operation.tuned_on(chosen)) for operation, _ in wanted}
    with telling_if_interrupted(report), Worker(functools.partial(_Examiner, chosen.id)) as worker:
        for number, (operation, name) in enumerate(wanted):
            contest = _Contest(worker, limits, operation, name, chosen, settings[operation])
            try:
                searches.append(found := contest.run(step, number, len(wanted)))
            except NoWorkerError as error:
                if not searches:
                    raise
                notes.append(f"The search ended early: {error}")
                break
            if found.best is not None:
                settings[operation][name] = found.best
                key, fingerprint = operation.name, tuned.library_fingerprint()
                if store and (path := keep(chosen, key, key, fingerprint, settings[operation], notes)):
                    stored = path.parent
                    forget_plans(chosen)
    return report()


class _Contest:
    """Among the choices of one constant, while the operation's others keep their `settings`."""

    def __init__(
        self,
        worker: Worker,
        limits: Limits,
        operation: Operation[..., Any],
        name: str,
        device: Device,
        settings: Mapping[str, int],
    ) -> None:
        self._worker, self._limits, self._operation, self._name, self._settings = (
            worker,
            limits,
            operation,
            name,
            settings,
        )
        self._tunable = operation.tunables[name]
        self._default = self._tunable.value_on(device)
        self._cases: Sequence[str] = self._tunable.timed_by
        self._outcomes: dict[int, _Times | Rejected] = {}

    def _ask(self, method: str, value: int, within_budget: bool = False) -> Any:
        arguments = self._operation.name, {**self._settings, self._name: value}, self._cases
        return self._limits.attempt(self._worker, method, *arguments, within_budget=within_budget)

    def run(self, progress: Progress, done: int, total: int) -> ConstantSearch:
        label = f"{self._operation.name} {self._name}"
        if self._limits.is_spent:
            return self._report(None, _NO_TIME)
        progress(label, done, total)
        self._limits.usual_seconds = None
        read = self._ask("constants_read", self._default)
        seconds = self._worker.last_seconds
        if not isinstance(read, Rejected):
            self._cases = [case for case, names in read.items() if self._name in names]
            if not self._cases:
                return self._report(None, "plays no part on this device")
        self._outcomes[self._default] = read if isinstance(read, Rejected) else self._ask("times", self._default)
        if isinstance(self._outcomes[self._default], Rejected):
            return self._report(None, "FAILED at its default")
        self._limits.usual_seconds = seconds + self._worker.last_seconds
        try:
            for value in (each for each in self._tunable.choices if each != self._default):
                if self._limits.is_spent:
                    raise OutOfTimeError
                progress(f"{label}={value}", done, total)
                self._outcomes[value] = self._ask("times", value, within_budget=True)
        except OutOfTimeError:
            best = self._winner()
            if best == self._default:  # which must not take the place of what a whole search has stored
                self._outcomes.clear()
                return self._report(None, _NO_TIME)
            return self._report(best, "some values were not tried, for want of time")
        return self._report(self._winner())

    def _winner(self) -> int:
        """The quickest value that beats the default again in turn with it, and then passes the guarded check."""
        passed = {value: _mean(times).ms for value, times in self._outcomes.items() if not isinstance(times, Rejected)}
        for value in sorted(passed, key=passed.__getitem__):
            if passed[value] * (1 + _LEAST_GAIN) >= passed[self._default]:
                break
            if self._is_confirmed(value):
                if not isinstance(rejected := self._ask("check", value), Rejected):
                    return value
                self._outcomes[value] = rejected
        return self._default

    def _is_confirmed(self, value: int) -> bool:
        rounds: dict[int, list[_Times]] = {self._default: [], value: []}
        for _ in range(ROUNDS):
            for each, taken in rounds.items():
                if isinstance(times := self._ask("times", each), Rejected):
                    self._outcomes[each] = times
                    return False
                taken.append(times)
        before, after = ([combined(column) for column in zip(*taken, strict=True)] for taken in rounds.values())
        self._outcomes |= {self._default: before, value: after}
        pairs = zip(*rounds.values(), strict=True)
        wins_each_round = all(_mean(new).ms * (1 + _LEAST_GAIN) < _mean(old).ms for old, new in pairs)
        return wins_each_round and all(
            new.ms <= old.ms * (1 + _MOST_LOSS) for old, new in zip(before, after, strict=True)
        )

    def _report(self, best: int | None, detail: str = "") -> ConstantSearch:
        if isinstance(self._outcomes.get(self._default), Rejected):
            best, detail = None, "FAILED at its default"
        candidates = tuple(
            Candidate({self._name: value}, outcome.status, detail=outcome.reason)
            if isinstance(outcome, Rejected)
            else Candidate({self._name: value}, "ok", *_mean(outcome))
            for value, outcome in self._outcomes.items()
        )
        search = ConstantSearch(operation=self._operation.name, constant=self._name, default=self._default)
        return dataclasses.replace(search, best=best, candidates=candidates, detail=detail)


def _mean(times: _Times) -> Timing:
    return Timing(geometric_mean(each.ms for each in times), median(each.spread for each in times))


class _Examiner:
    """It lives in the child process. Each method takes an operation's name, values for its constants, and cases."""

    def __init__(self, device: str) -> None:
        self._device = registry.device(device)
        self._device.synchronize()
        self._cases = {case.name: case for case in catalog.CASES}
        self._problem = functools.lru_cache(_KEPT_PROBLEMS)(self._new_problem)
        warnings.simplefilter("ignore", DataWarning)  # of systems solved again

    def _new_problem(self, case: Case) -> Problem:
        assert case.timed
        return case.problem(case.timed.gpu if self._device.is_gpu else case.timed.cpu, 0)

    def constants_read(self, operation: str, values: Mapping[str, int], cases: Sequence[str]) -> dict[str, set[str]]:
        """By case."""
        device, read = self._device, {}
        for name in cases:
            OPERATIONS[operation].try_values(device, values)
            problem = self._problem(self._cases[name])
            problem.fetch(problem.bind_call(device, *map(device.array, problem.inputs))())
            read[name] = OPERATIONS[operation].constants_read(device)
        return read

    def times(self, operation: str, values: Mapping[str, int], cases: Sequence[str]) -> _Times | Rejected:
        """The timed calls are judged against the cases' references."""
        OPERATIONS[operation].try_values(self._device, values)
        times: _Times = []
        for case in map(self._cases.__getitem__, cases):
            try:
                times += measure_briefly(case, self._problem(case), self._device, BRISK)
            except WrongResultError as error:
                return Rejected("wrong", f"{case.name}: {error}")
        return times

    def check(self, operation: str, values: Mapping[str, int], cases: Sequence[str]) -> Rejected | None:
        """In guarded memory, at the size that was timed and at the cases' awkward ones."""
        OPERATIONS[operation].try_values(self._device, values)
        for case in map(self._cases.__getitem__, cases):
            for problem in (*case.problems(), self._problem(case)):
                if (result := verify(case, problem, self._device)).status != "passed":
                    return Rejected(
                        "wrong" if result.status == "failed" else "unsupported", f"{case.name}: {result.detail}"
                    )
        return None
