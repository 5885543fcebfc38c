"""Giving findings their source lines, and marking those that a comment or the baseline accepts."""

import dataclasses
from pathlib import Path

from vkcompute.check._portability._baseline import Scope
from vkcompute.check._portability._comments import accepted_by_comments
from vkcompute.check._portability._kinds import KINDS
from vkcompute.check._portability._marks import Site, mark_of
from vkcompute.check._portability._report import Finding
from vkcompute.check._source_text import SourceText, printable
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.shader import Shader, module_of


class Review:
    """Of one shader, or of the library if that is None. `path` is the file that it was loaded from."""

    def __init__(self, shader: Shader | None, path: Path | None, scope: Scope) -> None:
        self._shader, self._path, self._scope = shader, path, scope
        self.source = SourceText(module_of(shader) if shader else None, path)
        self.notes: list[str] = []

    def __call__(self, findings: list[Finding]) -> list[Finding]:
        sites = list(map(self.site_of, findings))  # first, since it reads the files that the module does not hold
        reasons, self.notes = accepted_by_comments(self.source.rows, {*KINDS, *(each.kind for each in findings)})
        reviewed = []
        for finding, site in zip(findings, sites, strict=True):
            if site.text is not None:
                finding = dataclasses.replace(finding, source_line=printable(site.text).strip())
            if (line := _line_of(finding)) and (line, finding.kind) in reasons:
                finding = dataclasses.replace(finding, accepted="comment", reason=reasons[line, finding.kind])
            reviewed.append(finding)
        return self._scope.baseline.accept(self._path, self._scope.variant, reviewed, [site.mark for site in sites])

    def site_of(self, finding: Finding) -> Site:
        line = _line_of(finding)
        row = self.source.row(line) if line else None
        mark = mark_of(finding.kind, finding.cause, finding.file, row, self._shader)
        if line and not row:  # without the source, only the number tells one line from another
            mark = mark._replace(code=f"line {line.number}")
        path = self.source.path_of(line.file) if line else None
        return Site(mark, path, printable(row.text, but_for="\t") if row else None)


def _line_of(finding: Finding) -> Line | None:
    return Line(finding.file or "", finding.line) if finding.line else None
