"""What identifies a finding from one check to the next, when its line has moved and its cause has other values."""

import re
from pathlib import Path
from typing import NamedTuple

from vkcompute.check._portability._kinds import LIMITS
from vkcompute.check._source_text import Row, base_name, printable
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.texels import FORMATS

_RULE = re.compile(r"\b(?:VUID|SYNC|UNASSIGNED)-[\w-]+")
_OF_OUTPUTS = ("unwritten", "unstable", "mismatch")


class Mark(NamedTuple):
    """Each field is empty where it does not apply, or is not known."""

    kind: str
    subject: str = ""  # the feature, the format, the broken rule or the output
    file: str = ""  # without its folder, which differs between machines
    function: str = ""
    code: str = ""
    follows: str = ""  # the code before it, which only chooses among lines that are alike

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for one finding in two checks. Spaces do not count, nor the sizes in what exceeds a limit."""
        code = re.sub(r"\b\d\w*", "0", self.code) if self.kind in LIMITS else self.code
        return self.kind, self.subject, self.file, self.function, "".join(code.split())


class Site(NamedTuple):
    """Where a finding is."""

    mark: Mark
    path: Path | None  # of the file with its line, if that is here
    text: str | None  # that line, whole


def mark_of(kind: str, cause: str, file: str | None, row: Row | None, shader: Shader | None) -> Mark:
    place = (row.function, row.code, row.follows) if row else ()
    return Mark(kind, *map(printable, (_subject(kind, cause, shader), base_name(file or ""), *place)))


def _subject(kind: str, cause: str, shader: Shader | None) -> str:
    if kind == "validation":
        return rule[0] if (rule := _RULE.search(cause)) else ""
    words = set(re.findall(r"\w+", cause))
    if kind == "feature":
        names = words & shader.features if shader else set(re.findall(r"^needs (\w+)", cause))
    elif kind == "format":
        names = words & FORMATS.keys()
    elif kind in _OF_OUTPUTS and shader:
        labels = re.findall(r"(\w+)(?:\[\d+\])?:", cause)  # as in "on vulkan:0, y: ..."
        names = {*(each.name for each in shader.buffers), *(each.name for each in shader.textures)} & {*labels}
    else:
        names = set()
    return ", ".join(sorted(names))
