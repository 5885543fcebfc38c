"""From the steps' findings to a verdict for each profile."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from vkcompute.check._portability import _simulation
from vkcompute.check._portability._report import (
    COMPILES,
    RAN,
    REWRITTEN,
    WITHIN,
    Evidence,
    Finding,
    Step,
    Verdict,
    listed,
)
from vkcompute.runtime import profiles
from vkcompute.runtime.profiles import Profile


def settle(
    evidence: Evidence,
    shown: Sequence[Profile],
    required: set[str],
    uses_subgroups: bool,
    review: Callable[[list[Finding]], list[Finding]] = list,
) -> tuple[tuple[Verdict, ...], tuple[Step, ...], tuple[Finding, ...]]:
    """A failure that concerns no required profile becomes a warning. `review` marks the accepted findings."""
    findings = []
    for finding in _merged(evidence.findings):
        concerned = tuple(profile.name for profile in shown if profile.name in finding.profiles)
        if concerned or not finding.profiles:
            severity = finding.severity if required.intersection(concerned) else "warning"
            findings.append(dataclasses.replace(finding, severity=severity, profiles=concerned))
    findings = review(findings)
    findings.sort(key=lambda f: (bool(f.accepted), not f._fails, f.profiles == (profiles.MINIMUM,), f.line is None))

    steps = []
    for step in sorted(evidence.steps, key=lambda step: (WITHIN, COMPILES, RAN).index(step.claim)):
        own = [finding for finding in findings if step._title in finding.steps]
        status = _status(own, step.claim != WITHIN or step.profile in required)
        if accepted := _kinds(finding for finding in own if finding.accepted):
            step = dataclasses.replace(step, detail=f"{step.detail}; accepted: {accepted}".removeprefix("; "))
        is_changed = status == "failed" or step.status == "passed"
        steps.append(dataclasses.replace(step, status=status) if is_changed else step)

    verdicts = []
    for profile in shown:
        own = [finding for finding in findings if profile.name in finding.profiles]
        # What is wrong everywhere fails the Vulkan minimum too, whether or not that is required.
        is_general = any(f._fails and len(f.profiles) == len(shown) for f in own)
        status = _status(own, profile.name in required or is_general)
        if status == "passed" and uses_subgroups and profile.name in required and _untried(profile, steps):
            status = "warning"
        detail = "; ".join(_evidence(profile, own, steps, uses_subgroups))
        verdicts.append(Verdict(profile=profile.name, status=status, detail=detail))
    return tuple(verdicts), tuple(steps), tuple(findings)


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for what several steps, or several invocations, found."""
    merged: dict[object, Finding] = {}
    for f in findings:
        key = f.severity, f.kind, f.shader, f.file, f.line, f.remedy, f.profiles, _subject(f)
        first = merged.get(key, f)
        merged[key] = dataclasses.replace(first, steps=tuple(dict.fromkeys(first.steps + f.steps)))
    return list(merged.values())


def _subject(finding: Finding) -> str:
    """What tells apart findings that have one kind, place and remedy: the feature, the rule or the output."""
    if finding.kind == "validation":
        return rule[0] if (rule := re.search(r"\b(VUID|SYNC|UNASSIGNED)-[\w-]+", finding.cause)) else ""
    if finding.kind in ("unwritten", "unstable", "mismatch"):
        return output[1] if (output := re.search(r", ([\w.\[\]]+): ", finding.cause)) else ""
    return finding.cause if finding.kind in ("feature", "format") else ""


def _status(findings: Sequence[Finding], can_fail: bool) -> Literal["passed", "warning", "failed"]:
    if can_fail and any(finding._fails for finding in findings):
        return "failed"
    return "warning" if findings else "passed"


def _kinds(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(finding.kind for finding in findings))


def _evidence(
    profile: Profile, findings: Sequence[Finding], steps: Sequence[Step], uses_subgroups: bool
) -> Iterator[str]:
    if kinds := _kinds(finding for finding in findings if not finding.accepted):
        yield f"see {kinds}"
    if kinds := _kinds(finding for finding in findings if finding.accepted):
        yield f"accepted: {kinds}"
    # A failure that is accepted still disproves the claim of the step that found it.
    disproved = {title for f in findings if f.accepted and f.severity == "failure" for title in f.steps}
    own = [step for step in steps if step.profile == profile.name and step.status != "not run"]
    if any(step.claim == WITHIN and step.status == "passed" for step in own):
        yield "within its limits"
    for claim in (COMPILES, RAN):
        passed = [step for step in own if step.claim == claim and step.status in ("passed", "warning")]
        passed = [step for step in passed if step._title not in disproved]
        if names := [step.name for step in passed if REWRITTEN not in step.detail]:
            yield f"{claim} {listed(names)}"
        if names := [step.name for step in passed if REWRITTEN in step.detail]:
            yield f"{claim} {listed(names)} only as vkcompute rewrites it"
    if profile.name in profiles.VENDORS and not any(step.claim == RAN for step in own):
        yield "not run on its hardware"
    if uses_subgroups and (untried := _untried(profile, steps)):
        yield f"not run with subgroups of {listed(untried, 'or')}"
    if all(step.status == "not run" for step in steps if step.name.startswith(_simulation.NAME)):
        yield "not checked for races"


def _untried(profile: Profile, steps: Sequence[Step]) -> list[int]:
    """The sizes of its subgroups with which the simulator did not finish."""
    simulated = [step for step in steps if step.name.startswith(_simulation.NAME)]
    tried = {step.subgroup_size for step in simulated if step.status not in ("not run", "partly run")}
    return [size for size in profile.subgroup_sizes if size not in tried]
