"""What a portability check found."""

import dataclasses
import platform
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from vkcompute._version import __version__
from vkcompute.base.display import Table, as_html
from vkcompute.base.files import PathLike
from vkcompute.base.wording import counted
from vkcompute.check._portability._marks import Site
from vkcompute.check._portability._sarif import Log
from vkcompute.check._source_text import printable
from vkcompute.check.report import Result, describe_result
from vkcompute.runtime import profiles
from vkcompute.toolchain.lines import Line

FORMAT = 1
Severity = Literal["failure", "warning"]
WITHIN, COMPILES, RAN = "within the limits of", "compiles for", "ran on"
REWRITTEN = "once vkcompute has rewritten it to do without"
_LONGEST_LINE = 200  # of source, in the text


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, or may be."""

    severity: Severity
    kind: str
    shader: str  # or the library's case
    cause: str
    remedy: str
    file: str | None = None
    line: int | None = None
    profiles: tuple[str, ...] = field(default_factory=lambda: tuple(profiles.profiles()))  # those that it concerns
    steps: tuple[str, ...] = ()  # that found it
    source_line: str | None = None  # the text of its line
    accepted: Literal["comment", "baseline"] | None = None  # by what; it then fails nothing, whatever its severity
    reason: str | None = None  # that was given for accepting it

    @property
    def _fails(self) -> bool:
        return self.severity == "failure" and not self.accepted

    @property
    def _acceptance(self) -> str:
        by = "accepted by a comment" if self.accepted == "comment" else "accepted by the baseline"
        return f"{by}: {self.reason}" if self.reason else by

    def _at(self, line: Line | None) -> "Finding":
        return dataclasses.replace(self, file=line.file, line=line.number) if line else self


@dataclass(frozen=True, kw_only=True)
class Step:
    """One piece of evidence. Its claim and its name read as a phrase, which holds if the step passed."""

    claim: str
    name: str
    status: Literal["passed", "warning", "failed", "partly run", "not run"] = "passed"
    detail: str = ""
    profile: str | None = None  # whose limits, compiler or hardware this is
    subgroup_size: int | None = None
    statistics: dict[str, dict[str, int | float]] = field(default_factory=dict)  # by shader, then by the driver's name

    @property
    def _title(self) -> str:
        return f"{self.claim} {self.name}"

    def _without(self, features: Collection[str]) -> "Step":
        """The step, given what its device lacks of the features of a shader that it takes all the same."""
        if not features:
            return self
        return dataclasses.replace(self, detail=f"{self.detail}; {REWRITTEN} {listed(sorted(features))}")

    def _lacking(self, reasons: Sequence[str], total: int) -> "Step":
        """The step, given why each part of it that did not run did not."""
        if not reasons:
            return self
        if len(reasons) >= total:
            return dataclasses.replace(self, status="not run", detail=reasons[0])
        return dataclasses.replace(self, status="partly run", detail=f"not {len(reasons)} of {total}: {reasons[0]}")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    profile: str
    status: Literal["passed", "warning", "failed"]
    detail: str  # the evidence that there is


@dataclass
class Evidence:
    """What the steps have gathered so far."""

    steps: list[Step] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class PortabilityReport:
    """It is true if nothing failed, and its text gives each finding."""

    shader: str | None  # None for the whole library
    verdicts: tuple[Verdict, ...]
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...]
    _results: tuple[Result, ...]
    _devices: tuple[dict[str, Any], ...]
    notes: tuple[str, ...] = ()  # on comments that accept nothing, and on the baseline
    _path: Path | None = None  # of the shader
    _sites: tuple[Site, ...] = ()  # of each finding
    _inputs: frozenset[Path] = frozenset()  # the files of its source

    @property
    def ok(self) -> bool:
        """Whether every failure, if any, is accepted. Steps that were not run do not count: see `complete`."""
        return not any(finding._fails for finding in self.findings)

    @property
    def complete(self) -> bool:
        """Whether every step ran."""
        return not self._missed

    @property
    def _missed(self) -> int:
        return sum(step.status in ("not run", "partly run") for step in self.steps)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join([*map(format_finding, self.findings), *self.notes, self._summary()])

    def _repr_html_(self) -> str:
        verdicts = [(profiles.named(each.profile, "profile").title, each.status, each.detail) for each in self.verdicts]
        steps = [(each._title, each.status, each.detail) for each in self.steps]
        tables = Table(("for", "verdict", "evidence"), verdicts), Table(("step", "outcome", "detail"), steps)
        return as_html([*tables, table_of_findings(self.findings), *self.notes, self._summary()])

    def _summary(self) -> str:
        missed = f" {self._missed} of {len(self.steps)} steps did not run, or not wholly." if self._missed else ""
        outcome = "FAILED" if not self.ok else "Passed what was run" if missed else "Passed"
        return f"{outcome}: {format_counts(self.findings)}.{missed}"

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute check --portability --json` stores it."""
        return {
            "format": FORMAT,
            "report": "portability",
            "ok": self.ok,
            "complete": self.complete,
            "shader": self.shader,
            "machine": {"vkcompute": __version__, "system": platform.platform(), "python": platform.python_version()},
            "devices": list(self._devices),
            **{key: list(map(dataclasses.asdict, getattr(self, key))) for key in ("verdicts", "steps", "findings")},
            "results": list(map(describe_result, self._results)),
            "notes": list(self.notes),
        }

    def to_sarif(self, root: PathLike | None = None) -> dict[str, Any]:
        """The report as `--sarif` stores it. Paths are relative to `root`: by default, the shader's repository."""
        log = Log(root, self._path)
        log.add_report(self)
        return log.to_dict()


def listed(items: Iterable[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def format_counts(findings: Sequence[Finding]) -> str:
    failures, accepted = sum(each._fails for each in findings), sum(bool(each.accepted) for each in findings)
    counts = f"{counted(failures, 'failure')}, {counted(len(findings) - failures - accepted, 'warning')}"
    return f"{counts}, {accepted:,} accepted" if accepted else counts


def table_of_findings(findings: Iterable[Finding]) -> Table:
    rows = [(_place(each), _severity(each), each.kind, each.cause, each.source_line, each.remedy) for each in findings]
    return Table(("where", "severity", "kind", "cause", "source", "remedy"), rows)


def _place(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}" if finding.line else finding.shader


def _severity(finding: Finding) -> str:
    return f"accepted {finding.severity}" if finding.accepted else finding.severity


def format_finding(finding: Finding) -> str:
    """A finding as compilers give theirs, so that an editor can go to its line."""
    rows = f"{printable(_place(finding))}: {_severity(finding)}: {finding.cause}".split("\n")
    if source := finding.source_line:
        rows.append(f"{finding.line} | {source[:_LONGEST_LINE]}{' ...' if len(source) > _LONGEST_LINE else ''}")
    rows += [finding._acceptance] if finding.accepted else []
    rows += [f"remedy: {finding.remedy}", f"kind: {finding.kind}"]
    if finding.profiles:
        rows.append("concerns: " + ", ".join(profiles.named(name, "profile").title for name in finding.profiles))
    return "\n    ".join(map(printable, rows))
