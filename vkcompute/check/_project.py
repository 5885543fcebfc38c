"""Checking the portability of every shader that a project file lists."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vkcompute.base import files
from vkcompute.base.arguments import Progress, reporter
from vkcompute.base.display import Table, as_html
from vkcompute.base.files import PathLike
from vkcompute.base.wording import counted
from vkcompute.check import _project_file, notation
from vkcompute.check._portability import check_portability, required_profiles
from vkcompute.check._portability._baseline import Baseline, Scope
from vkcompute.check._portability._report import PortabilityReport, format_counts, format_finding, table_of_findings
from vkcompute.check._portability._sarif import Log
from vkcompute.check._project_file import Listed
from vkcompute.check._source_text import printable
from vkcompute.errors import DeviceError, Error, StateError
from vkcompute.runtime import DeviceLike, registry

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Checked:
    """One shader of a project, or one variant of it. It has a report, or else the error that prevented one."""

    name: str  # its path from the project file, and its variant
    path: Path
    variant: str | None
    report: PortabilityReport | None = None
    error: str | None = None
    _is_bad_input: bool = False


@dataclass(frozen=True, repr=False)
class ProjectReport:
    """It is true if every shader was checked and none failed. Its text gives each error and finding."""

    shaders: tuple[Checked, ...]
    notes: tuple[str, ...]  # on the baseline
    _path: Path
    _inputs: frozenset[Path]

    @property
    def ok(self) -> bool:
        return all(each.report is not None and each.report.ok for each in self.shaders)

    @property
    def complete(self) -> bool:
        """Whether every step ran, for every shader."""
        return all(each.report is not None and each.report.complete for each in self.shaders)

    @property
    def exit_status(self) -> int:
        """That of the command: 2 if a shader's input is bad, 1 if one failed, and otherwise 0."""
        return 2 if any(each._is_bad_input for each in self.shaders) else int(not self.ok)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join([*self._details(), self._summary()])

    def _repr_html_(self) -> str:
        reports = [each.report for each in self.shaders if each.report is not None]
        rows = [
            (each.name, f"not checked: {each.error}" if each.report is None else each.report._summary())
            for each in self.shaders
        ]
        findings = table_of_findings(finding for report in reports for finding in report.findings)
        notes = [*(note for report in reports for note in report.notes), *self.notes]
        return as_html([Table(("shader", "outcome"), rows), findings, *notes, self._summary()])

    def _details(self) -> list[str]:
        """A paragraph for each shader that has something to tell, and one for the notes."""
        paragraphs = []
        for each in self.shaders:
            if each.report is None:
                rows = [f"not checked: {each.error}"]
            else:
                rows = [*map(format_finding, each.report.findings), *each.report.notes]
            if rows:
                paragraphs.append("\n".join([f"== {each.name}", *rows]))
        return [*paragraphs, "\n".join(self.notes)] if self.notes else paragraphs

    def _summary(self) -> str:
        reports = [each.report for each in self.shaders if each.report is not None]
        failed, unchecked = sum(not report.ok for report in reports), len(self.shaders) - len(reports)
        outcome = "FAILED" if not self.ok else "Passed" if self.complete else "Passed what was run"
        shaders = f"{len(reports) - failed} of {counted(len(self.shaders), 'shader')} passed"
        shaders += f", {failed} failed" if failed else ""
        shaders += f", {unchecked} could not be checked" if unchecked else ""
        return f"{outcome}: {shaders}; {format_counts([each for report in reports for each in report.findings])}."

    def to_dict(self) -> dict[str, Any]:
        """The report as `vkcompute check PROJECT.toml --json` stores it."""
        shaders = [
            {
                "name": each.name,
                "path": each.path.as_posix(),
                "variant": each.variant,
                "error": each.error,
                "report": None if each.report is None else each.report.to_dict(),
            }
            for each in self.shaders
        ]
        heading = {"format": FORMAT, "report": "portability-project", "ok": self.ok, "complete": self.complete}
        return heading | {"notes": list(self.notes), "shaders": shaders}

    def to_sarif(self, root: PathLike | None = None) -> dict[str, Any]:
        """The report as `--sarif` stores it. Paths are relative to `root`: by default, the project's repository."""
        log = Log(root, self._path)
        for each in self.shaders:
            if each.report is None:
                log.add_error(each.path, each.variant or "", each.error or "", self._path)
            else:
                log.add_report(each.report, each.variant or "")
        for note in self.notes:
            log.add_note(note)
        return log.to_dict()


def check_project(
    path: PathLike,
    *,
    baseline: PathLike | None = None,
    write_baseline: PathLike | None = None,
    require: str | Iterable[str] = (),
    devices: DeviceLike = None,
    progress: Progress | None = None,
) -> ProjectReport:
    """Run `check_portability` on each shader that a project file lists.

    A fault in that file is raised before anything is checked. A shader that cannot be compiled or launched gets an
    `error`, and the others are checked all the same. `baseline` takes the place of the one that the file names, and
    `require` adds to each shader's profiles.

        assert vkc.check.check_project("vkcompute.toml")
    """
    file, tell = files.path_of(path, "the project"), reporter(progress, "check_project")
    project, required = _project_file.read(file), required_profiles(require)
    accepted = Baseline(project.baseline if baseline is None else baseline, write_baseline)
    chosen = None if devices is None else registry.several(devices)
    shaders = []
    for number, listed in enumerate(project.shaders):
        relative = listed.path.relative_to(file.parent) if listed.path.is_relative_to(file.parent) else listed.path
        name = printable(relative.as_posix() + (f" ({listed.variant})" if listed.variant else ""))
        tell(name, number, len(project.shaders))
        checked = functools.partial(Checked, name=name, path=listed.path, variant=listed.variant or None)
        try:
            scope = Scope(accepted, listed.name)
            shaders.append(checked(report=_check(listed, file.parent, required, scope, chosen)))
        except (Error, MemoryError) as error:
            accepted.skip(listed.path, listed.name)
            cause = printable(str(error) or "out of memory", but_for="\n")
            is_bad_input = not isinstance(error, DeviceError | MemoryError | StateError)
            shaders.append(checked(error=cause, _is_bad_input=is_bad_input))
    tell("done", len(shaders), len(shaders))
    notes = accepted.finish(is_whole_project=True)
    inputs = {each for shader in shaders if shader.report is not None for each in shader.report._inputs}
    return ProjectReport(tuple(shaders), tuple(notes), file.absolute(), frozenset(inputs))


def files_listed(path: Path) -> list[Path]:
    """The files that a project file names: its shaders, their data and its baseline."""
    project = _project_file.read(path)
    named = [project.baseline] if project.baseline else []
    for listed in project.shaders:
        texts = _assignments(listed, "args") + _assignments(listed, "expect")
        named += [listed.path, *notation.files_named(texts, path.parent)]
    return named


def _assignments(listed: Listed, key: str) -> list[str]:
    return [f"{name}={text}" for name, text in listed.settings.get(key, {}).items()]


def _check(listed: Listed, folder: Path, required: list[str], scope: Scope, devices: DeviceLike) -> PortabilityReport:
    settings = listed.settings
    # Random buffers are seeded by option and name, so these get the values that they would on a command line.
    arguments = notation.named(
        _assignments(listed, "args"), "--arg", functools.partial(notation.resource, folder=folder)
    )
    expected = notation.named(
        _assignments(listed, "expect"), "--expect", functools.partial(notation.data, folder=folder)
    )
    return check_portability(
        listed.path,
        settings.get("threads"),
        arguments,
        groups=settings.get("groups"),
        expected=expected,
        partial=settings.get("partial", ()),
        robust_buffers=settings.get("robust_buffers", False),
        subgroup_size=settings.get("subgroup_size"),
        rtol=settings.get("rtol"),
        atol=settings.get("atol"),
        defines=settings.get("defines"),
        include_dirs=[folder / each for each in settings.get("includes", ())],
        language=settings.get("language"),
        entry=settings.get("entry"),
        target=settings.get("spirv_target"),
        require=[*required, *settings.get("require", ())],
        baseline=scope,
        devices=devices,
    )
