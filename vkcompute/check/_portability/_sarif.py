"""Reports as SARIF 2.1.0, the form in which GitHub's code scanning and editors take findings."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from vkcompute._version import __version__
from vkcompute.base import files
from vkcompute.base.files import PathLike
from vkcompute.check._portability._kinds import KINDS
from vkcompute.check._portability._marks import Site
from vkcompute.check._source_text import printable
from vkcompute.runtime import profiles

if TYPE_CHECKING:
    from vkcompute.check._portability._report import Finding, PortabilityReport

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_NOT_CHECKED = "not-checked"
_MEANINGS = KINDS | {_NOT_CHECKED: "A shader that could not be compiled, or launched as it is listed"}
_LEVELS = {"failure": "error", "warning": "warning"}
_SUPPRESSIONS = {"comment": "inSource", "baseline": "external"}


class Log:
    """One run of the tool. Its paths are relative to `root`, or else to the repository that `checked` is in."""

    def __init__(self, root: PathLike | None, checked: Path | None) -> None:
        self._root = _root_for(checked) if root is None else _real(files.path_of(root, "root"))
        self._rules: dict[str, dict[str, Any]] = {}
        self._results: list[dict[str, Any]] = []
        self._notifications: list[dict[str, Any]] = []
        self._identities: Counter[str] = Counter()

    def add_report(self, report: PortabilityReport, variant: str = "") -> None:
        for finding, site in zip(report.findings, report._sites, strict=True):
            self._add_finding(finding, site, report._path, variant)
        for step in report.steps:
            if step.status in ("not run", "partly run"):
                self.add_note(f"{report.shader or 'the library'}: {step._title}: {step.status}: {step.detail}", "note")
        for note in report.notes:
            self.add_note(note)

    def add_error(self, shader: Path, variant: str, error: str, listed_in: Path) -> None:
        """It is a result too, since code scanning shows nothing else beside the code."""
        self.add_note(error, "error")
        place = re.match(r"(.+?):([1-9]\d{0,8}):", error)
        if place and os.path.isfile(place[1]):
            location = self._location(Path(place[1]), int(place[2]))
        else:
            location = self._location(shader if os.path.isfile(shader) else listed_in, 1)
        text = f"{self._label(shader, variant)} was not checked: {error}"
        remedy = "mend the shader, or its entry in the project file"
        self._add_result(_NOT_CHECKED, "error", text, remedy, location, [self._label(shader, variant)])

    def add_note(self, text: str, level: str = "warning") -> None:
        self._notifications.append({"level": level, "message": _message(text)})

    def to_dict(self) -> dict[str, Any]:
        is_successful = all(each["level"] != "error" for each in self._notifications)
        run = {
            "tool": {"driver": {"name": "vkcompute", "version": __version__, "rules": list(self._rules.values())}},
            "originalUriBaseIds": {_ROOT: {"uri": self._root.as_uri().removesuffix("/") + "/"}},
            "invocations": [{"executionSuccessful": is_successful, "toolExecutionNotifications": self._notifications}],
            "results": self._results,
        }
        return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}

    def _add_finding(self, finding: Finding, site: Site, shader: Path | None, variant: str) -> None:
        label = self._label(shader, variant) if shader else finding.shader
        rows = [finding.cause, f"Remedy: {finding.remedy}"]
        if finding.profiles:
            rows.append("Concerns: " + ", ".join(profiles.named(name, "profile").title for name in finding.profiles))
        if finding.accepted:
            rows.append(f"This {finding.severity} is {finding._acceptance}")
        if site.path and finding.line:
            location = self._location(site.path, finding.line, site.text)
        elif shader:  # code scanning drops a result that has no file and line
            location = self._location(shader, 1)
            rows += [f"At {finding.file}:{finding.line}: {finding.source_line or ''}"] if finding.line else []
        else:
            location = {"logicalLocations": [{"name": finding.shader, "kind": "module"}]}
        # An accepted finding is a mere note, since GitHub takes no notice of suppressions.
        level = "note" if finding.accepted else _LEVELS[finding.severity]
        text = "\n".join([*rows, f"Shader: {label}"])
        result = self._add_result(finding.kind, level, text, finding.remedy, location, [label, *site.mark.key])
        result["properties"] = {"severity": finding.severity, "profiles": list(finding.profiles)}
        if finding.accepted:
            justification = {"justification": finding.reason} if finding.reason else {}
            suppression = {"kind": _SUPPRESSIONS[finding.accepted], "status": "accepted", **justification}
            result["suppressions"].append(suppression)

    def _add_result(
        self, kind: str, level: str, text: str, remedy: str, location: dict[str, Any], identity: list[str]
    ) -> dict[str, Any]:
        meaning = _MEANINGS.get(kind, kind)
        rule = {
            "id": kind,
            "name": kind.title().replace("-", ""),
            "shortDescription": _message(meaning),
            "fullDescription": _message(f"{meaning}."),
            "help": _message(f"{meaning}. Each result has its own remedy, such as: {remedy}"),
            "properties": {"tags": ["portability"]},
        }
        self._rules.setdefault(kind, rule)
        digest = hashlib.sha256(json.dumps([kind, *identity]).encode()).hexdigest()[:16]
        self._identities[digest] += 1
        result = {
            "ruleId": kind,
            "ruleIndex": list(self._rules).index(kind),
            "level": level,
            "message": _message(text),
            "locations": [location],
            "partialFingerprints": {"primaryLocationLineHash": f"{digest}:{self._identities[digest]}"},
            "suppressions": [],  # SARIF wants it on every result or on none
        }
        self._results.append(result)
        return result

    def _location(self, path: Path, line: int, text: str | None = None) -> dict[str, Any]:
        path = _real(path.parent) / path.name
        if path.is_relative_to(self._root):
            artifact = {"uri": quote(os.fsencode(path.relative_to(self._root).as_posix())), "uriBaseId": _ROOT}
        else:
            artifact = {"uri": path.as_uri()}
        snippet = {} if text is None else {"snippet": {"text": text}}
        return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line, **snippet}}}

    def _label(self, shader: Path, variant: str) -> str:
        path = _real(shader.parent) / shader.name
        name = path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else path.name
        return f"{name} ({variant})" if variant else name


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _root_for(checked: Path | None) -> Path:
    """The first that holds the file, of: the working folder's repository, its own, the working folder, its own."""
    here = _real(Path())
    there = _real(checked.parent) if checked else here
    repositories = [
        each for start in (here, there) for each in (start, *start.parents) if os.path.exists(each / ".git")
    ]
    return next(folder for folder in (*repositories, here, there) if there.is_relative_to(folder))


def _message(text: str) -> dict[str, str]:
    """In SARIF, braces make a placeholder unless they are doubled, and `[text](target)` makes a link."""
    text = printable(text, but_for="\n").replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("](", "] (")}
