"""The reports of checks, for a terminal."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from rich.table import Table

from vkcompute.check._portability._report import (
    Finding,
    PortabilityReport,
    Step,
    Verdict,
    format_counts,
    format_finding,
)
from vkcompute.check._project import ProjectReport
from vkcompute.check._source_text import printable
from vkcompute.check.report import Report, Result
from vkcompute.runtime.profiles import profiles

_WORDS = {"passed": "ok", "failed": "FAILED"}
_SHOWN = re.compile(r"^(?!Pre-Sched).*(GPRs|[Rr]egister|Spill|Scratch|LDS|Memory|memory|per SIMD|Subgroup size)")
_MOST_ALIKE = 3


def report(found: Report) -> Iterator[Table | str]:
    """A row for each case or buffer and a column for each device, each cell with its worst error."""
    yield from (f"{device.id}  {device.name}" for device in found.devices)
    table = Table("", *(device.id for device in found.devices), "tolerance", "worst error", box=None, pad_edge=False)
    for name in dict.fromkeys(result.name for result in found.results):
        row = [result for result in found.results if result.name == name]
        worst = max(row, key=lambda result: (result.status == "failed", result.error or 0))
        tolerance = "" if worst.tolerance is None else f"{worst.tolerance:.3g}"
        place = f"{worst.device} {worst.detail}" if worst.error else ""
        table.add_row(name, *map(_cell, row), tolerance, "see below" if worst.status == "failed" else place)
    yield from ("", table, "", repr(found))


def _cell(result: Result) -> str:
    word = _WORDS.get(result.status, result.status)
    return word if result.error is None else f"{word} {result.error:.3g}"


def portability(found: PortabilityReport) -> Iterator[Table | str]:
    """The steps, the compilers' figures, the findings, and last the verdicts."""
    steps = Table("claim", "", "", "", box=None, pad_edge=False, show_header=False)
    for before, step in zip((None, *found.steps), found.steps, strict=False):
        claim = "" if before and before.claim == step.claim else step.claim
        steps.add_row(claim, step.name, _WORDS.get(step.status, step.status), printable(step.detail, but_for="\n"))
    yield from (printable(found.shader or "vkcompute's own shaders and cases"), "", steps, "")
    if figures := [f"{step.name}: {_figures(step)}" for step in found.steps if step.statistics]:
        yield from (*figures, "")
    for finding in _grouped(found.findings):
        yield from (format_finding(finding), "")
    if found.notes:
        yield from (*found.notes, "")
    verdicts = Table("", "", "", box=None, pad_edge=False, show_header=False)
    for verdict in found.verdicts:
        verdicts.add_row(profiles()[verdict.profile].title, _verdict_cell(verdict, found), verdict.detail)
    yield from (verdicts, "", found._summary())


def project(found: ProjectReport) -> Iterator[Table | str]:
    """The errors and findings, and then a row for each shader with its verdicts."""
    for paragraph in found._details():
        yield from (paragraph, "")
    reports = [each.report for each in found.shaders if each.report is not None]
    shown = dict.fromkeys(verdict.profile for each in reports for verdict in each.verdicts)
    table = Table("", *(profiles()[name].title for name in shown), "", box=None, pad_edge=False)
    for shader in found.shaders:
        if shader.report is None:
            table.add_row(shader.name, *["-"] * len(shown), "NOT CHECKED")
            continue
        cells = {verdict.profile: _verdict_cell(verdict, shader.report) for verdict in shader.report.verdicts}
        counts = format_counts(shader.report.findings)
        if missed := shader.report._missed:
            counts += f"; {missed} of {len(shader.report.steps)} steps did not run, or not wholly"
        table.add_row(shader.name, *(cells.get(name, "-") for name in shown), counts)
    yield from (table, "")
    steps = [step for each in reports for step in each.steps if step.status in ("not run", "partly run")]
    if reasons := dict.fromkeys(printable(f"{step.status}: {step.detail}") for step in steps):
        yield from (*reasons, "")
    yield found._summary()


def _verdict_cell(verdict: Verdict, found: PortabilityReport) -> str:
    own = [finding for finding in found.findings if verdict.profile in finding.profiles]
    return "accepted" if own and all(each.accepted for each in own) else _WORDS.get(verdict.status, verdict.status)


def _figures(step: Step) -> str:
    """Registers, spills and occupancy; for several shaders, from the least to the most. The JSON has all figures."""
    columns: dict[str, list[int | float]] = {}
    for figures in step.statistics.values():
        for name, value in figures.items():
            columns.setdefault(name, []).append(value)
    shown = {name: values for name, values in columns.items() if _SHOWN.search(name)} or columns
    ranges = {name: " to ".join(dict.fromkeys(f"{v:,}" for v in (min(vs), max(vs)))) for name, vs in shown.items()}
    return ", ".join(f"{name} {text}" for name, text in ranges.items())


def _grouped(findings: Sequence[Finding]) -> Iterator[Finding]:
    """One finding for many of the library's shaders that exceed the same limit."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        key = finding.severity, finding.kind, finding.profiles, finding.remedy, finding.accepted
        alike.setdefault(key, []).append(finding)
    for first, *others in alike.values():
        if first.severity == "warning" and len({each.shader for each in others}) > _MOST_ALIKE:
            yield dataclasses.replace(first, shader=f"{first.shader}, and likewise {len(others)} more")
        else:
            yield from (first, *others)
