"""Source lines, from the debug information of a module that was compiled with `glslang -g`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.glslang import without_comments
from vkcompute.toolchain.module import Function, Module
from vkcompute.toolchain.opcodes import Op

_DIRECTIVE = re.compile(r'\s*#\s*line\s+(\d+)(?:\s+"(.*)")?')
_CHANGES_LINE = {Op.Line, Op.NoLine, Op.FunctionEnd}


class Line(NamedTuple):
    file: str
    number: int


def located(module: Module, function: Function | None = None) -> Iterator[tuple[Instruction, Line | None]]:
    """Every instruction of the module or of one function, with the line that it came from if that is known."""
    files, line = module.strings, None
    for instruction in function.body if function else module.instructions:
        op, words = instruction
        if op in _CHANGES_LINE:
            line = Line(files.get(words[0], ""), words[1]) if op == Op.Line else None
        yield instruction, line


def search(module: Module, pattern: str) -> Line | None:
    """The first line of source that matches. Declarations have no line of their own, so this is how they are found."""
    files, texts = module.strings, list[list[str]]()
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
