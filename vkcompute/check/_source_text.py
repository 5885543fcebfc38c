"""A shader's source, line by line, under the file names and line numbers that its findings have."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from vkcompute.base import files
from vkcompute.errors import Error
from vkcompute.toolchain.binary import MAX_BYTES, decode_string
from vkcompute.toolchain.glslang import without_comments
from vkcompute.toolchain.lines import Line
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op

SOURCE_ENDINGS = (".comp", ".glsl", ".glslh", ".hlsl", ".hlsli", ".slang", ".slangh", ".compute", ".h", ".inc")

_LINE_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d{1,10})\b(?:\s+"(.*)")?')
_FUNCTION = re.compile(r"[\w>\]]\s+(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)\s*(?::\s*\w+\s*)?\{")
_STATEMENTS = ("if", "for", "while", "switch")  # which look like the start of a function
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Unicode's categories of controls, surrogates and line breaks
_JOINERS = "\u200c\u200d"  # controls that Persian and emoji are spelt with
STANDARD_INPUT = "stdin"  # glslang's name for the main file, up to its #version


class Row(NamedTuple):
    """One line of source."""

    text: str
    code: str  # without comments, and with single spaces
    comment: str
    function: str  # that it is in, if any
    follows: str  # the code of the last line before it that has any


class SourceText:
    """The text that was compiled, as the module holds it. `path` is the file that the shader was loaded from."""

    def __init__(self, module: Module | None, path: Path | None) -> None:
        self.rows: dict[Line, Row] = {}
        self._path = path
        self._is_compiled = path is None or path.suffix.lower() == ".spv"
        texts = _embedded(module) if module else []
        self._names = {name for name, _ in texts}
        for name, text in texts:
            self.rows.update(_rows(str(path) if path and name == STANDARD_INPUT else name, text))
        self._names.update(line.file for line in self.rows)

    def row(self, line: Line) -> Row | None:
        """If the module names a source without holding it, that is read from its file."""
        if line.file not in self._names:
            self._names.add(line.file)
            if (path := self.path_of(line.file)) and path.suffix.lower() in SOURCE_ENDINGS:
                with contextlib.suppress(Error):  # a finding is told with or without its source
                    self.rows.update(_rows(line.file, files.read_text(path, MAX_BYTES, "replace")))
        return self.rows.get(line)

    def path_of(self, name: str) -> Path | None:
        """The file that a name in the module stands for. A .spv may have been compiled in any folder."""
        places = [Path(name)]
        if self._is_compiled and self._path:
            places += [self._path.parent / name.replace("\\", "/"), self._path.parent / base_name(name)]
        return next((Path(os.path.abspath(place)) for place in places if os.path.isfile(place)), None)

    @property
    def paths(self) -> set[Path]:
        """Of the source's files that exist."""
        return set(filter(None, map(self.path_of, self._names - {STANDARD_INPUT})))


def base_name(name: str) -> str:
    """Without its folders, whichever system wrote it."""
    return PureWindowsPath(name).name


def printable(text: str, but_for: str = "") -> str:
    """The text without what would steer a terminal, break its line or reorder it."""
    but_for += _JOINERS
    return "".join(
        each if each in but_for or unicodedata.category(each) not in _UNPRINTABLE else " " if each == "\t" else "\ufffd"
        for each in text
    )


def _embedded(module: Module) -> list[tuple[str, str]]:
    """The name and the text of each file."""
    texts: list[tuple[str, str]] = []
    for op, words in module.instructions:
        if op == Op.Source and len(words) > 3:
            texts.append((module.strings.get(words[2], ""), decode_string(words[3:])))
        elif op == Op.SourceContinued and texts:
            name, start = texts[-1]
            texts[-1] = name, start + decode_string(words)
    return texts


def _rows(file: str, text: str) -> Iterator[tuple[Line, Row]]:
    text = re.sub(r"\r\n?", "\n", text)
    all_code = without_comments(text)
    functions, number, follows = _functions_by_row(all_code), 1, ""
    for index, (whole, code) in enumerate(zip(text.split("\n"), all_code.split("\n"), strict=True)):
        if directive := _LINE_DIRECTIVE.match(code):
            file, number, follows = directive[2] or file, int(directive[1]), ""
            continue
        comment = "".join(" " if each == kept else each for each, kept in zip(whole, code, strict=True))
        row = Row(whole, " ".join(code.split()), comment.strip(), functions.get(index, ""), follows)
        yield Line(file, number), row
        number, follows = number + 1, row.code or follows


def _functions_by_row(code: str) -> dict[int, str]:
    """The name of the function that each row is in, by the row's index."""
    names: dict[int, str] = {}
    for found in _FUNCTION.finditer(code):
        if found[1] not in _STATEMENTS:
            first = code.count("\n", 0, found.start(1))
            last = first + code.count("\n", found.start(1), _end_of_block(code, found.end()))
            names |= dict.fromkeys(range(first, last + 1), found[1])
    return names


def _end_of_block(code: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(code)
