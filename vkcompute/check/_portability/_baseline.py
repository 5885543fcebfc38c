"""A baseline: a file of the findings that a team has accepted."""

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vkcompute.base import files, wording
from vkcompute.base.files import PathLike
from vkcompute.check._portability._marks import Mark
from vkcompute.check._portability._report import Finding
from vkcompute.check._source_text import base_name, printable
from vkcompute.errors import FormatError

FORMAT = 1
_REPORT = "portability-baseline"
_MOST_BYTES = 64 << 20
_FIELDS = ("shader", "variant", "severity", *Mark._fields, "reason")


class _Entry(NamedTuple):
    """It accepts the findings that have its mark, on one line."""

    shader: str  # the absolute path
    variant: str
    severity: str
    mark: Mark
    reason: str


class Baseline:
    """Accepts the findings that the file `read` lists or, if a file is to be written, all that it is shown."""

    def __init__(self, read: PathLike | None, write: PathLike | None) -> None:
        self._read = None if read is None else files.path_of(read, "baseline")
        self._write = None if write is None else files.path_of(write, "write_baseline")
        self._entries: list[_Entry] = []
        if self._write:
            files.check_writable(self._write)
            if self._write.is_file() and self._write.stat().st_size:  # so nothing but a baseline is overwritten
                self._entries += _load(self._write, "; it was left as it is, so give another name to write to")
        if self._read and not (self._write and _resolved(self._read) == _resolved(self._write)):
            self._entries = list((Counter(self._entries) | Counter(_load(self._read))).elements())
        self._folder = (self._write or self._read or Path()).parent
        self._matched: set[int] = set()  # indices of entries
        self._recorded: Counter[_Entry] = Counter()
        self._checked: set[tuple[str, str]] = set()  # shaders, each with its variant
        self._skipped: set[tuple[str, str]] = set()

    def accept(
        self, path: Path | None, variant: str, findings: Sequence[Finding], marks: Sequence[Mark]
    ) -> list[Finding]:
        """The findings of one check, with those that it accepts marked. Without a path, a shader goes by its name."""
        if path:
            self._checked.add((_resolved(path), variant))
        lines: dict[tuple[object, ...], list[int]] = {}  # the findings of one mark on one line, by index
        for at, (finding, mark) in enumerate(zip(findings, marks, strict=True)):
            if not finding.accepted:
                lines.setdefault((finding.shader, finding.file, finding.line, mark), []).append(at)
        wanted = []
        for indices in lines.values():
            shader = _resolved(path or self._folder / findings[indices[0]].shader)
            severity = "failure" if any(findings[at].severity == "failure" for at in indices) else "warning"
            wanted.append(_Entry(shader, variant, severity, marks[indices[0]], ""))
            self._checked.add((shader, variant))

        matches, reviewed, recorded = self._match(wanted), list(findings), Counter[_Entry]()
        for number, (entry, indices) in enumerate(zip(wanted, lines.values(), strict=True)):
            reason = matches[number].reason if number in matches else ""
            recorded[entry._replace(reason=reason)] += 1
            if self._write or number in matches:
                for at in indices:
                    reviewed[at] = dataclasses.replace(findings[at], accepted="baseline", reason=reason or None)
        self._recorded |= recorded  # variants without names share their entries
        return reviewed

    def _match(self, wanted: Sequence[_Entry]) -> dict[int, _Entry]:
        """The stored entry for each wanted one that has any. Among lines that are alike, the line before decides."""
        matches: dict[int, int] = {}
        for is_exact in (True, False):
            for number, entry in enumerate(wanted):
                for index, stored in enumerate(self._entries):
                    is_free = number not in matches and index not in matches.values()
                    if _covers(stored, entry) and is_free and (stored.mark == entry.mark or not is_exact):
                        matches[number] = index
        self._matched.update(matches.values())
        return {number: self._entries[index] for number, index in matches.items()}

    def skip(self, path: Path, variant: str) -> None:
        """Leave a shader's entries as they are, since it could not be checked."""
        self._skipped |= {(_resolved(path), variant), (_resolved(path), "")}

    def finish(self, is_whole_project: bool = False) -> list[str]:
        """Write the file, if that was asked for. Give notes: on that, or on the entries that match nothing."""
        has_files = any(os.path.exists(shader) for shader, _ in self._checked)

        def is_judged(entry: _Entry) -> bool:
            """Whether these checks could have found it. One file may serve many separate checks."""
            if (entry.shader, entry.variant) in self._skipped:
                return False
            is_gone = has_files and not os.path.exists(entry.shader)
            return is_whole_project or is_gone or (entry.shader, entry.variant) in self._checked

        if self._write:
            kept = Counter(entry for entry in self._entries if not is_judged(entry))
            entries = sorted((self._recorded | kept).elements())
            _save(self._write, entries)
            return [printable(f"{self._write}: written, and accepts {wording.counted(len(entries), 'finding')}")]
        stale = [entry for at, entry in enumerate(self._entries) if at not in self._matched and is_judged(entry)]
        return [printable(f"{self._read}: no longer matches a finding: {self._describe(entry)}") for entry in stale]

    def _describe(self, entry: _Entry) -> str:
        mark, shader = entry.mark, _relative(entry.shader, self._folder)
        what = f"{mark.kind} ({mark.subject})" if mark.subject else mark.kind
        where = f"{shader} ({entry.variant})" if entry.variant else shader
        return f"{entry.severity} {what} in {where}" + (f", at `{mark.code}`" if mark.code else "")


class Scope(NamedTuple):
    """A baseline that several checks share, with the name of the variant that one of them is of."""

    baseline: Baseline
    variant: str


def _covers(stored: _Entry, found: _Entry) -> bool:
    """An accepted warning does not cover the failure that it has grown into."""
    return (
        stored.shader == found.shader
        and (stored.variant == found.variant or "" in (stored.variant, found.variant))
        and stored.severity in ("failure", found.severity)
        and stored.mark.key == found.mark.key
    )


def _resolved(path: Path) -> str:
    """A file that is a link keeps its own name."""
    return os.path.join(os.path.realpath(path.parent), path.name)


def _relative(path: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, os.path.realpath(folder))).as_posix()
    except ValueError:  # it is on another drive
        return Path(path).as_posix()


def _save(path: Path, entries: Sequence[_Entry]) -> None:
    stored = []
    for entry in entries:
        values = (_relative(entry.shader, path.parent), entry.variant, entry.severity, *entry.mark, entry.reason)
        stored.append({name: value for name, value in zip(_FIELDS, values, strict=True) if value})
    with files.replacing(path) as scratch:
        text = json.dumps({"format": FORMAT, "report": _REPORT, "findings": stored}, indent=1)
        scratch.write_text(text + "\n", "utf-8", newline="")


def _load(path: Path, remedy: str = "") -> list[_Entry]:
    try:
        return list(_entries(path, files.read_text(path, _MOST_BYTES)))
    except FormatError as error:
        raise FormatError(f"{error}{remedy}") from None


def _entries(path: Path, text: str) -> Iterator[_Entry]:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path}: not a baseline, since it is not JSON: {error}") from None
    if not isinstance(stored, dict) or stored.get("report") != _REPORT:
        raise FormatError(f"{path}: not a baseline, such as --write-baseline writes")
    if stored.get("format") != FORMAT:
        raise FormatError(f"{path}: has format {stored.get('format')!r:.40}, and this vkcompute reads format {FORMAT}")
    if not isinstance(stored.get("findings"), list):
        raise FormatError(f'{path}: expected a list of "findings"')
    for number, given in enumerate(stored["findings"], 1):
        fields = _fields(given, f"{path}: finding {number}")
        shader = files.path_of(fields["shader"].replace("\\", "/"), f"{path}: finding {number}: shader")
        mark = Mark(*(fields[name] for name in Mark._fields))._replace(file=base_name(fields["file"]))
        reason = printable(fields["reason"])
        yield _Entry(_resolved(path.parent / shader), fields["variant"], fields["severity"], mark, reason)


def _fields(given: Any, what: str) -> dict[str, str]:
    if not isinstance(given, dict):
        raise FormatError(f"{what}: expected an object, got {given!r:.80}")
    for name, value in given.items():
        if name not in _FIELDS:
            raise FormatError(f"{what}: no field {name!r}; {wording.choices(name, _FIELDS)}")
        if not isinstance(value, str | None):
            raise FormatError(f"{what}: {name}: expected a string, got {value!r:.80}")
    fields = {name: given.get(name) or "" for name in _FIELDS}
    for name in ("shader", "kind"):
        if not fields[name]:
            raise FormatError(f'{what}: has no "{name}"')
    if fields["severity"] not in ("failure", "warning"):
        raise FormatError(f'{what}: severity: expected "failure" or "warning", got {fields["severity"]!r:.80}')
    return fields
