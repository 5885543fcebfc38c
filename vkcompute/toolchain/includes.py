"""The faults of included files, which glslang reads itself, and for which it gives no cause."""

import codecs
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from vkcompute.base import files
from vkcompute.errors import ShaderError
from vkcompute.toolchain.binary import MAX_BYTES

_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(?:(if|endif|pragma[ \t]+once)|include[ \t]*"([^"\n]+)")', re.MULTILINE)


def check_loops(text: str, folders: Sequence[Path], bare: Callable[[str], str]) -> None:
    """Follows the includes that no #if guards, since a loop of those never ends. `bare` takes out the comments."""
    waiting: list[tuple[str, tuple[Path, ...]]] = [(text, ())]
    seen = set()
    while waiting:
        text, within = waiting.pop()
        for name in _unguarded(bare(text)):
            places = (folder / name for folder in (*(path.parent for path in within[::-1]), *folders))
            if (path := next(filter(os.path.isfile, places), None)) is None:
                continue
            if (real := path.resolve()) in map(Path.resolve, within):
                raise ShaderError(f"{path}: includes itself, through {within[-1].name}; guard it with #ifndef")
            if real not in seen:
                seen.add(real)
                waiting.append((files.read_text(path, MAX_BYTES, "replace"), (*within, path)))


def _unguarded(text: str) -> list[str]:
    names, depth = [], 0
    for keyword, name in _DIRECTIVE.findall(text):
        if keyword:
            depth += -1 if keyword == "endif" else 1
        elif not depth:
            names.append(name)
    return names


def check_encodings(causes: str, name: str) -> None:
    """Of the files, other than the shader `name`, in whose first lines glslang found errors."""
    for path in filter(os.path.isfile, re.findall(r"^(.+?):1: .*(?:unexpected token|syntax error)", causes, re.M)):
        data = files.read_bytes(path, MAX_BYTES)
        if path != name and data.startswith(codecs.BOM_UTF8):
            raise ShaderError(f"{path}:1: glslang takes no byte order mark in an include; save it as UTF-8 without BOM")
        files.text_of(data, path, "replace")
