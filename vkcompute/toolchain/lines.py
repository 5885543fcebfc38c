"""Source lines, from the debug information of a module that was compiled with `glslang -g`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.glslang import without_comments
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op

_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d+)(?:\s+"(.*)")?')


class Line(NamedTuple):
    file: str
    number: int


def _strings(module: Module) -> dict[int, str]:
    return {words[0]: decode_string(words[1:]) for op, words in module.instructions if op == Op.String}


def located(module: Module) -> Iterator[tuple[Instruction, Line | None]]:
    """Every instruction, with the line that it came from if that is known."""
    files, line = _strings(module), None
    for instruction in module.instructions:
        op, words = instruction
        if op == Op.Line:
            line = Line(files.get(words[0], ""), words[1])
        elif op in (Op.NoLine, Op.FunctionEnd):
            line = None
        yield instruction, line


def search(module: Module, pattern: str) -> Line | None:
    """The first line of source that matches. Declarations have no line of their own, so this is how they are found."""
    files, texts = _strings(module), list[list[str]]()
    for op, words in module.instructions:
        if op == Op.Source and len(words) > 3:
            texts.append([files.get(words[2], ""), decode_string(words[3:])])
        elif op == Op.SourceContinued and texts:
            texts[-1][1] += decode_string(words)
    for file, text in texts:
        number = 1
        for row, code in zip(text.split("\n"), without_comments(text).split("\n"), strict=True):
            if directive := _DIRECTIVE.match(row):
                file, number = directive[2] or file, int(directive[1])
            elif re.search(pattern, code):
                return Line(file, number)
            else:
                number += 1
    return None
