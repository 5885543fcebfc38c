"""Judging what a shader wrote on each device, and telling a dependence on the subgroup's size from other faults."""

import dataclasses
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from vkcompute.check._portability import _oclgrind, _subgroups
from vkcompute.check._portability._report import Evidence, Finding, Step, listed
from vkcompute.check._portability._runs import Run
from vkcompute.check._trial import Fault, Trial
from vkcompute.runtime.profiles import MINIMUM, VENDORS, profiles
from vkcompute.toolchain.shader import Shader

_REMEDIES = {
    "crash": "look for a stray access or an endless loop; if there is none, the driver is at fault",
    "stray-access": _oclgrind.STRAY_REMEDY,
    "unwritten": "write every element, or name the output with --partial",
    "unstable": "mend the race, the stray read or the uninitialised read; Oclgrind's steps give its line",
    "mismatch": "look for undefined behaviour; for rounding alone, use `precise` or state the tolerance with --rtol",
}


class _Wrong(NamedTuple):
    step: Step
    kind: str
    detail: str


def judge(shader: Shader, trial: Trial, runs: Sequence[Run], note: str, evidence: Evidence) -> bool:
    """Add the runs' steps and findings, and tell whether the results depend on the subgroup's size."""
    ran: dict[str, Run] = {}
    answers = trial.answers
    for run in runs:
        faults = [each for each in (run.outcomes[0] or {}).values() if isinstance(each, Fault)]
        refusals = [fault.result.detail for fault in faults if fault.kind in ("unsupported", "driver-fault")]
        missed = run.missed or refusals
        if spoiled := [fault.result.detail for fault in faults if fault.kind == "driver-fault"]:
            evidence.findings.append(_driver_fault(shader, run.step, spoiled[0]))
        evidence.steps.append(dataclasses.replace(run.step, detail=run.step.detail + note)._lacking(missed, 1))
        if run.outcomes[0] and not missed:
            ran[run.step.name] = run
    steps = [run.step for run in ran.values()]
    by_size, depends = _subgroups.uses_subgroups(shader), False
    for name in trial.contents:
        outcomes = {key: run.outcomes[0][name] for key, run in ran.items()}
        sound = {key: outcome for key, outcome in outcomes.items() if not isinstance(outcome, Fault)}
        wrong = [_Wrong(ran[key].step, o.kind, o.result.detail) for key, o in outcomes.items() if key not in sound]
        # Where sizes differ, a majority says nothing: the run that is nearest to most GPUs' 32 stands for the answer.
        basis = min(sound, key=lambda key: abs(32 - (ran[key].step.subgroup_size or 0)), default="")
        moved = {key: found for key in sound if (found := trial.difference(name, sound[key], sound[basis])).excess > 1}
        if by_size and name not in answers:
            told = {key: f"has {d.got} at {d.where} where {basis} has {d.wanted}" for key, d in moved.items()}
        else:
            told = {r.device: r.detail for r in trial.compare(name, sound) if r.status == "failed"}
        wrong += [_Wrong(ran[key].step, "mismatch", detail) for key, detail in told.items()]
        right = [step for step in steps if all(step is not each.step for each in wrong)]
        follows_size = not {each.step.subgroup_size for each in wrong} & {step.subgroup_size for step in right}
        if wrong and by_size and follows_size and (right or moved or _sign(shader, wrong)):
            depends = True
            evidence.findings += _dependence(shader, name, wrong, right, name in answers)
        else:
            evidence.findings += _faults(shader, name, wrong, bool(right))
    is_proven = len({step.subgroup_size for step in steps}) > 1 and answers.keys() == trial.contents.keys()
    if not is_proven and not any(f.kind == "subgroup-size" and len(f.profiles) > 1 for f in evidence.findings):
        evidence.findings += suspicion(shader)
    evidence.findings += out_of_range(shader, {step.subgroup_size for step in steps})
    return depends


def _driver_fault(shader: Shader, step: Step, detail: str) -> Finding:
    cause = f"the run on {step.name} is no evidence: {detail.removeprefix(f'{shader.name}: ')}"
    return Finding("warning", "driver-fault", shader.name, cause, "check it on a GPU too, or change it as this says")


def _sign(shader: Shader, wrong: Sequence[_Wrong]) -> tuple[_subgroups.Assumption, str] | None:
    """What in the code explains the runs that went wrong, and its remedy."""
    slots = _subgroups.too_few_slots(shader)
    if slots and all(each.kind == "stray-access" and (each.step.subgroup_size or 0) < slots.size for each in wrong):
        return slots, _subgroups.SLOTS_REMEDY
    return (sign, _subgroups.REMEDY) if (sign := _subgroups.assumption(shader)) else None


def _faults(shader: Shader, buffer: str, wrong: Sequence[_Wrong], is_right_elsewhere: bool) -> Iterator[Finding]:
    makers = {each.step.profile for each in wrong}
    is_theirs = is_right_elsewhere and None not in makers
    concerned = tuple(name for name in profiles() if name in makers or not is_theirs)
    for step, kind, detail in wrong:
        cause = f"on {step.name}, " + (detail if kind in ("crash", "stray-access") else f"{buffer}: {detail}")
        yield Finding("failure", kind, shader.name, cause, _REMEDIES[kind], profiles=concerned, steps=(step._title,))


def _dependence(
    shader: Shader, buffer: str, wrong: Sequence[_Wrong], right: Sequence[Step], has_answer: bool
) -> Iterator[Finding]:
    sizes = sorted({each.step.subgroup_size or 0 for each in wrong})
    example = max(wrong, key=lambda each: each.step.subgroup_size or 0)
    sign, remedy = _sign(shader, wrong) or (None, _subgroups.REMEDY)
    cause = f"goes wrong with subgroups of {listed(sizes)}"
    if right and not has_answer and all(each.kind == "mismatch" for each in wrong):  # the others may be wrong too
        others = sorted({step.subgroup_size or 0 for step in right})
        cause = f"gives other results with subgroups of {listed(sizes)} than with {listed(others)}"
    cause += f", since it {sign.sign}" if sign else ""
    cause += f"; on {example.step.name}, {buffer}: {example.detail}"
    hit, steps = _profiles_with(set(sizes)), tuple(each.step._title for each in wrong)
    finding = Finding("failure", "subgroup-size", shader.name, cause, remedy, profiles=hit, steps=steps)
    finding = finding._at(sign.line if sign else _subgroups.first_operation(shader))
    yield finding
    tried = {*sizes, *(step.subgroup_size for step in right)}
    untried = {name: set(profiles()[name].subgroup_sizes) - tried for name in VENDORS if name not in hit}
    if sizes != [1] and (unknown := tuple(name for name in untried if untried[name])):
        lacking = listed(sorted(set().union(*untried.values())), "or")
        cause = f"depends on the subgroup's size, and nothing here has subgroups of {lacking}"
        doubted = () if has_answer else tuple(step._title for step in right)  # they were only the others' yardstick
        yield dataclasses.replace(finding, severity="warning", cause=cause, profiles=unknown, steps=doubted)


def _profiles_with(subgroup_sizes: Set[int]) -> tuple[str, ...]:
    return tuple(name for name, profile in profiles().items() if subgroup_sizes & set(profile.subgroup_sizes))


def _assumes(shader: Shader, sign: _subgroups.Assumption, bound: str, remedy: str, unfit: Set[int]) -> Finding:
    cause = f"seems to assume subgroups of {bound}{sign.size}: it {sign.sign}"
    finding = Finding("warning", "subgroup-size", shader.name, cause, remedy, profiles=_profiles_with(unfit))
    return finding._at(sign.line)


def suspicion(shader: Shader) -> Iterator[Finding]:
    """What the code suggests, where no run has settled it."""
    if sign := _subgroups.assumption(shader):
        sign = sign._replace(sign=f"{sign.sign}, and never reads gl_SubgroupSize")
        others = set(profiles()[MINIMUM].subgroup_sizes) - {sign.size}
        yield _assumes(shader, sign, "", f"{_subgroups.REMEDY}; a run with --expect settles it", others)


def out_of_range(shader: Shader, tried: Set[int | None] = frozenset()) -> Iterator[Finding]:
    """What the code suggests of subgroups that are smaller, or larger, than any that was tried."""
    sizes = profiles()[MINIMUM].subgroup_sizes
    if sign := _subgroups.too_few_slots(shader):
        smaller = {size for size in sizes if size < sign.size}
        if not smaller & tried:
            yield _assumes(shader, sign, "at least ", _subgroups.SLOTS_REMEDY, smaller)
    if sign := _subgroups.narrow_ballot(shader):
        larger = {size for size in sizes if size > sign.size}
        if not larger & tried:
            yield _assumes(shader, sign, "at most ", _subgroups.BALLOT_REMEDY, larger)
