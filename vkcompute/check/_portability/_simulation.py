"""The steps in the simulator: a launch with each size of subgroups that a profile has, and what differs among them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from vkcompute.base.wording import counted
from vkcompute.check._portability import _subgroups
from vkcompute.check._portability._report import RAN, Finding, Severity, Step
from vkcompute.check._portability._rounding import Leeway, Rounding
from vkcompute.check._portability._subgroups import Widths
from vkcompute.check._simulated import Watched
from vkcompute.check._trial import REMEDIES
from vkcompute.errors import ShaderError, UnsupportedError
from vkcompute.runtime.profiles import MINIMUM, PORTABLE
from vkcompute.simulator import Budget, Fault, HostLaunch, Outcome, Subgroups, simulate, uses_subgroups
from vkcompute.toolchain.lowering.matrix_lanes import stated_size
from vkcompute.toolchain.shader import Shader, module_of

NAME = "the simulator"
_WITHOUT_PROGRESS = ("apple", MINIMUM, PORTABLE)  # whose groups need not run side by side


@dataclass
class Simulation:
    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    doubted: dict[str, np.ndarray] = field(default_factory=dict)  # by output: its bytes that Vulkan does not pin down
    rounding: dict[str, Callable[[], Leeway]] = field(default_factory=dict)  # by output: how far that moves it
    wrong_sizes: set[int] = field(default_factory=set)  # of subgroups, with which it goes wrong and with others not
    wrong_everywhere: dict[str, Finding] = field(default_factory=dict)  # by output, for want of a device to say so
    may_hang: bool = False
    counts_on_robustness: bool = False


def step_of(shader: Shader, subgroups: Subgroups) -> Step:
    if not uses_subgroups(shader):
        return Step(claim=RAN, name=NAME)
    name = f"{NAME}, with {_subgroups.described([subgroups])}"
    return Step(claim=RAN, name=name, subgroup_size=subgroups.lanes if subgroups.is_full else None)


def skipped(shader: Shader, widths: Widths, reason: str) -> list[Step]:
    return [dataclasses.replace(step_of(shader, each), status="not run", detail=reason) for each in widths]


def examine(
    launch: HostLaunch,
    outputs: Sequence[Watched],
    widths: Widths,
    budget: Budget,
    tolerances: tuple[float | None, float | None] = (None, None),
    robust_buffers: bool = False,
) -> Simulation:
    """The budget is for all the widths together. Each takes the same groups, so that their results can be compared."""
    found, outcomes, total = Simulation(), dict[Subgroups, Outcome](), math.prod(launch.groups)
    budget = budget._replace(steps=budget.steps / len(widths))
    for subgroups in widths:
        step = step_of(launch.shader, subgroups)
        try:
            outcome = outcomes[subgroups] = simulate(launch, subgroups, budget)
        except (UnsupportedError, ShaderError) as error:
            found.steps.append(step._lacking([str(error)], 1))
            continue
        if robust_buffers:
            found.counts_on_robustness |= any(fault.is_safe_if_robust for fault in outcome.faults)
            outcome.faults = [fault for fault in outcome.faults if not fault.is_safe_if_robust]
        budget = budget._replace(
            most_steps=budget.most_steps - outcome.steps, groups=budget.groups or outcome.groups or None
        )
        step = dataclasses.replace(step, detail=f"{outcome.groups:,} of {counted(total, 'group')}")
        found.steps.append(
            dataclasses.replace(step, status="partly run", detail=outcome.unfinished) if outcome.unfinished else step
        )
    found.may_hang = any(
        fault.kind in ("hang", "barrier") and fault.severity == "failure"
        for each in outcomes.values()
        for fault in each.faults
    )
    _Judge(launch, widths, outcomes, tolerances, found).judge(outputs)
    return found


class _Judge:
    def __init__(
        self,
        launch: HostLaunch,
        widths: Widths,
        outcomes: dict[Subgroups, Outcome],
        tolerances: tuple[float | None, float | None],
        found: Simulation,
    ) -> None:
        self._shader, self._widths, self._outcomes = launch.shader, widths, outcomes
        self._launch = launch
        self._groups, self._tolerances, self._found = math.prod(launch.groups), tolerances, found
        self._finished = [each for each, outcome in outcomes.items() if not outcome.unfinished]
        self._sound = list(self._finished)  # with no failure of their own

    def judge(self, outputs: Sequence[Watched]) -> None:
        examples: dict[object, dict[Subgroups, Fault]] = {}
        for subgroups, outcome in self._outcomes.items():
            for fault in outcome.faults:
                examples.setdefault(fault.key, {})[subgroups] = fault
        for by_width in examples.values():
            self._found.findings += self._of_fault(by_width)
        for output in outputs:
            self._found.findings += self._of_output(output)
            for each in self._sound[:1]:
                self._found.rounding[output.name] = functools.partial(self._rounding.of_any, output)
                if (doubted := self._outcomes[each].memories[output.slot[0]].doubted_bytes()) is not None:
                    self._found.doubted[output.name] = output.within(doubted)

    def _titles(self, widths: Iterable[Subgroups]) -> tuple[str, ...]:
        return tuple(step_of(self._shader, each)._title for each in widths)

    def _finding(self, fault: Fault, widths: Iterable[Subgroups]) -> Finding:
        finding = Finding(
            fault.severity, fault.kind, self._shader.name, fault.cause, fault.remedy, steps=self._titles(widths)
        )
        return finding._at(fault.line)

    def _of_fault(self, by_width: dict[Subgroups, Fault]) -> Iterator[Finding]:
        fault = next(iter(by_width.values()))
        if (fault.kind, fault.severity) == ("hang", "warning") and self._finished:
            return  # the budget ran out for later widths, as their steps say
        if fault.kind == "waiting":
            yield dataclasses.replace(self._finding(fault, by_width), profiles=_WITHOUT_PROGRESS)
        elif by_width.keys() >= set(self._finished) or fault.kind == "loose":
            yield self._finding(fault, by_width)
        else:
            for widths in _subgroups.by_cause(by_width):
                yield self._for_some(
                    by_width[widths[0]], widths, "with {}, ", is_sure=fault.kind in ("stray-access", "hang")
                )

    def _for_some(self, fault: Fault, widths: Sequence[Subgroups], opening: str, is_sure: bool) -> Finding:
        """For a fault of only some widths. `is_sure` says that it does harm beyond giving other results."""
        cause = opening.format(_subgroups.described(widths)) + fault.cause
        severity: Severity = fault.severity
        remedy = _subgroups.remedy_for(self._shader, fault, widths)
        if not widths[0].is_full and not is_sure:  # a host can ask for full subgroups
            severity = "warning"
        name, size = stated_size(module_of(self._shader))
        if name and all(each.lanes != size for each in widths):
            severity, remedy = "warning", f"{name} is {size}: ask for subgroups of that size, or set it to the device's"
        if fault.severity == "failure":
            self._sound = [each for each in self._sound if each not in widths]
            self._found.wrong_sizes |= {each.lanes for each in widths if each.is_full}
        kind = "race" if fault.kind == "race" and widths[0].is_full else "subgroup-size"
        finding = self._finding(Fault(severity, kind, cause, remedy, fault.line), widths)
        concerned = dict.fromkeys(name for each in widths for name in self._widths[each])
        return dataclasses.replace(finding, profiles=tuple(concerned))

    def _of_output(self, output: Watched) -> Iterator[Finding]:
        if not self._sound:
            return
        is_whole = self._outcomes[self._sound[0]].groups == self._groups
        if is_whole and output.must_be_written:
            memories = {each: self._outcomes[each].memories[output.slot[0]] for each in self._sound}
            missed = {
                each: output.contents.missed(~output.within(memory.written_bytes()))
                for each, memory in memories.items()
            }
            yield from self._where_wrong(output, "unwritten", {each: text for each, text in missed.items() if text})
        if is_whole and output.answer:
            yield from self._where_wrong(output, "mismatch", self._differences(output, None))
        has_race = any(each.kind == "race" and each.severity == "failure" for each in self._found.findings)
        if len(self._sound) > 1 and not has_race:  # the first is the nearest to most GPUs' 32
            told = self._differences(output, self._sound[0])
            opening = f"gives other results with {{}} than with {self._sound[0].lanes}"
            yield from self._depending(output, told, opening, is_sure=False)

    def _differences(self, output: Watched, basis: Subgroups | None) -> dict[Subgroups, str]:
        """From the results with another width, or else from the answer."""
        got = {each: output.output_of(self._outcomes[each]) for each in self._sound}
        for each in self._sound if basis else ():  # what is undefined has been reported, and may differ
            if (doubted := self._outcomes[each].memories[output.slot[0]].doubted_bytes()) is not None:
                got = {width: values.without(output.within(doubted)) for width, values in got.items()}
        wanted = got[basis] if basis else output.answer
        assert wanted
        differs = any(output.contents.compare(values, wanted, *self._tolerances).excess > 1 for values in got.values())
        if differs and len(self._widths) > 1:  # another size of subgroups adds in another order
            wanted = wanted._replace(leeway=self._rounding.of_each(output))
        found = {each: output.contents.compare(values, wanted, *self._tolerances) for each, values in got.items()}
        word = "and not" if basis else "expected"
        return {each: f"has {d.got} at {d.where}, {word} {d.wanted}" for each, d in found.items() if d.excess > 1}

    @functools.cached_property
    def _rounding(self) -> Rounding:
        return Rounding(self._launch, self._sound[0], self._outcomes[self._sound[0]])

    def _where_wrong(self, output: Watched, kind: str, told: dict[Subgroups, str]) -> Iterator[Finding]:
        if len(told) < len(self._sound):
            yield from self._depending(output, told, "goes wrong with {}", is_sure=True)
        elif told:
            cause = f"on {NAME}, {output.name}: {next(iter(told.values()))}"
            finding = self._finding(Fault("failure", kind, cause, REMEDIES[kind], None), told)
            self._found.wrong_everywhere.setdefault(output.name, finding)

    def _depending(self, output: Watched, told: dict[Subgroups, str], opening: str, is_sure: bool) -> Iterator[Finding]:
        for widths in _subgroups.by_cause(told):
            sign = _subgroups.likely_cause(self._shader, widths)
            since = f", since it {sign.sign}" if sign.sign else ""
            example = f"with {widths[0].lanes}, " if len(widths) > 1 else ""
            cause = f"{since}; {example}{output.name}: {told[widths[0]]}"
            yield self._for_some(Fault("failure", "mismatch", cause, "", sign.line), widths, opening, is_sure)


def merged_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """One for each name, from those of many launches."""
    for name in dict.fromkeys(step.name for step in steps):
        own = [step for step in steps if step.name == name]
        whole = dataclasses.replace(own[0], status="passed", detail=f"{len(own):,} of the cases' launches")
        yield whole._lacking([step.detail for step in own if step.status != "passed"], len(own))
