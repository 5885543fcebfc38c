"""Judging what a shader wrote on each real device, in the light of what the simulator found."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from vkcompute.check._compare import Output
from vkcompute.check._portability import _subgroups
from vkcompute.check._portability._report import Evidence, Finding, Step
from vkcompute.check._portability._runs import Run
from vkcompute.check._portability._simulation import Simulation
from vkcompute.check._trial import REMEDIES, Fault, Trial
from vkcompute.runtime.profiles import VENDORS, profiles
from vkcompute.simulator import uses_subgroups
from vkcompute.toolchain.lines import located
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.signatures import ATOMICS, SIGNATURES, WITH_RESULT, value_positions

_FOR_ROUNDING = "if that is too far, add in more bits or use `precise`; --rtol or --expect makes it a failure"


class _Wrong(NamedTuple):
    step: Step
    kind: str
    detail: str
    is_rounding: bool = False  # whether rounding alone moves the output as far


def judge(shader: Shader, trial: Trial, runs: Sequence[Run], simulation: Simulation, evidence: Evidence) -> None:
    """Add the steps and findings of the runs, and of the simulation."""
    ran: dict[str, Run] = {}
    for run in runs:
        faults = [each for each in (run.outcomes[0] or {}).values() if isinstance(each, Fault)]
        refusals = [fault.result.detail for fault in faults if fault.kind in ("unsupported", "driver-fault")]
        missed = run.missed or refusals
        if spoiled := [fault.result.detail for fault in faults if fault.kind == "driver-fault"]:
            evidence.findings.append(_driver_fault(shader, run.step, spoiled[0]))
        evidence.steps.append(run.step._lacking(missed, 1))
        if run.outcomes[0] and not missed:
            ran[run.step.name] = run
    causes = _Causes(shader, simulation)
    for name in trial.contents:
        wrong = list(_wrong_outputs(shader, trial, name, ran, simulation))
        for each in wrong:
            evidence.findings += causes.of(_finding(shader, name, each, wrong, len(ran)), each, name in trial.answers)
        if not ran and name in simulation.wrong_everywhere:
            evidence.findings.append(simulation.wrong_everywhere[name])
    evidence.steps += simulation.steps
    evidence.findings += causes.findings


def _driver_fault(shader: Shader, step: Step, detail: str) -> Finding:
    cause = f"the run on {step.name} is no evidence: {detail.removeprefix(f'{shader.name}: ')}"
    return Finding("warning", "driver-fault", shader.name, cause, "check it on a GPU too, or change it as this says")


def _wrong_outputs(
    shader: Shader, trial: Trial, name: str, ran: Mapping[str, Run], simulation: Simulation
) -> Iterator[_Wrong]:
    outcomes = {key: run.outcomes[0][name] for key, run in ran.items()}
    sound = {key: outcome for key, outcome in outcomes.items() if not isinstance(outcome, Fault)}
    yield from (
        _Wrong(ran[key].step, each.kind, each.result.detail) for key, each in outcomes.items() if key not in sound
    )
    if name not in trial.answers and name in simulation.doubted:  # where devices may differ, as a finding says already
        sound = {key: each.without(simulation.doubted[name]) for key, each in sound.items()}
    basis = None
    if name not in trial.answers and uses_subgroups(shader):
        # Where sizes differ, a majority says nothing: the run that is nearest to most GPUs' 32 stands for the answer.
        sound = {key: each for key, each in sound.items() if ran[key].step.subgroup_size not in simulation.wrong_sizes}
        basis = min(sound, key=lambda key: abs(32 - (ran[key].step.subgroup_size or 0)), default=None)
    told = unexplained = _mismatches(trial, name, sound, basis)
    if told and name in simulation.rounding and name not in trial.answers and trial.tolerances == (None, None):
        leeway = simulation.rounding[name]()
        lenient = {key: each._replace(leeway=leeway) for key, each in sound.items()}
        unexplained = _mismatches(trial, name, lenient, basis)
    yield from (_Wrong(ran[key].step, "mismatch", detail, not unexplained) for key, detail in told.items())


def _mismatches(trial: Trial, name: str, outputs: Mapping[str, Output], basis: str | None) -> dict[str, str]:
    """The runs that differ from the basis, or with none from the answer or the majority."""
    if basis is None:
        return {result.device: result.detail for result in trial.compare(name, outputs) if result.status == "failed"}
    found = {key: trial.difference(name, each, outputs[basis]) for key, each in outputs.items()}
    return {key: f"has {d.got} at {d.where} where {basis} has {d.wanted}" for key, d in found.items() if d.excess > 1}


def _finding(shader: Shader, buffer: str, own: _Wrong, wrong: Sequence[_Wrong], runs: int) -> Finding:
    step, kind, detail, _ = own
    cause = f"on {step.name}, " + (detail if kind in ("crash", "stray-access") else f"{buffer}: {detail}")
    finding = Finding("failure", kind, shader.name, cause, REMEDIES[kind], steps=(step._title,))
    sized = tuple(name for name, profile in profiles().items() if step.subgroup_size in profile.subgroup_sizes)
    if uses_subgroups(shader) and not set(sized) & set(VENDORS):
        cause = f"with subgroups of {step.subgroup_size}, {cause}"
        return dataclasses.replace(finding, kind="subgroup-size", cause=cause, remedy=_subgroups.REMEDY, profiles=sized)
    makers = {each.step.profile for each in wrong}
    is_theirs = len(wrong) < runs and None not in makers
    return dataclasses.replace(finding, profiles=tuple(name for name in profiles() if name in makers or not is_theirs))


class _Causes:
    """The simulator's findings, each with the runs that it spoiled. A run's own finding would only show a symptom."""

    def __init__(self, shader: Shader, simulation: Simulation) -> None:
        self.findings, self._wrong_sizes = list(simulation.findings), simulation.wrong_sizes
        self._shader, self._is_simulated = shader, all(step.status == "passed" for step in simulation.steps)

    def of(self, finding: Finding, wrong: _Wrong, has_answer: bool) -> Iterator[Finding]:
        """What is left to say of a run that went wrong."""
        # An output that is unwritten, or is not its answer, stays a failure even if its cause is accepted.
        stands_alone = wrong.kind == "unwritten" or (wrong.kind == "mismatch" and has_answer)
        general = [each for each in self.findings if len(each.profiles) == len(profiles())]
        if wrong.is_rounding:
            told = f"{finding.cause}; the shader's rounding alone moves this output as far"
            yield dataclasses.replace(finding, severity="warning", kind="mismatch", cause=told, remedy=_FOR_ROUNDING)
        elif self._wrong_sizes and (wrong.step.subgroup_size in self._wrong_sizes or finding.kind == "subgroup-size"):
            self._add_run(_gravest(self.findings), finding)
        elif general and _gravest(general).severity == "failure" and not stands_alone:
            self._add_run(_gravest(general), finding)
        elif wrong.kind in ("unstable", "mismatch") and not stands_alone and (ordered := self._by_atomics(finding)):
            yield ordered
        elif general:
            cause = _gravest(general)
            remedy = f"mend the finding of the kind {cause.kind} first, which is the likely cause"
            yield dataclasses.replace(finding, remedy=remedy, file=cause.file, line=cause.line)
        else:
            yield finding

    def _add_run(self, cause: Finding, symptom: Finding) -> None:
        self.findings[self.findings.index(cause)] = dataclasses.replace(cause, steps=cause.steps + symptom.steps)

    def _by_atomics(self, finding: Finding) -> Finding | None:
        """Results that differ, though nothing is undefined, are put down to an atomic whose result is used."""
        code = list(located(module_of(self._shader)))
        used = {words[at] for (op, words), _ in code if op in SIGNATURES for at in value_positions(op, len(words))}
        lines = [line for (op, words), line in code if op in ATOMICS & WITH_RESULT and words[1] in used]
        if not lines or not self._is_simulated:
            return None
        cause = f"{finding.cause.partition('; ')[0]}; the order in which invocations reach an atomic is not fixed"
        remedy = "if any order is right, as in appending to a list, nothing need change; or else use a prefix sum"
        return dataclasses.replace(finding, severity="warning", cause=cause, remedy=remedy)._at(lines[0])


def _gravest(findings: Sequence[Finding]) -> Finding:
    return min(findings, key=lambda each: each.severity != "failure")
