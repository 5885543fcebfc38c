"""Mending the source that glslang 12 writes into a module, where it is not ASCII.

`toolchain/glslang_strings.py` describes the damage. Line ends are lost with the rest, and everything after a comment in
another script would be found on the wrong line.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from vkcompute.base import files
from vkcompute.check._source_text import SOURCE_ENDINGS, STANDARD_INPUT, base_name
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction, decode_string, encode_string
from vkcompute.toolchain.glslang_strings import DAMAGE, TEXT_STARTS, text_of
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import Shader, module_of, rewritten

_CHARACTERS = 60_000  # of text in one instruction


def mended(shader: Shader, path: Path) -> Shader:
    """The shader with what was damaged taken from its files. A text whose file is gone ends before the damage."""
    if not any(map(_is_damaged, module_of(shader).instructions)):
        return shader
    module, is_compiled = binary.decode(shader.spirv), path.suffix.lower() == ".spv"
    label = str(path).replace("\\", "/")
    names: dict[int, str] = {}
    code: list[Instruction] = []
    for at, (op, words) in enumerate(module.instructions):
        if op == Op.String:
            names[words[0]] = decode_string(words[1:])
            code.append(Instruction(op, (words[0], *_encoded(names[words[0]]))))
        elif op == Op.Source and len(words) > 3:
            text, name = _text_from(module.instructions, at), names.get(words[2], "")
            if DAMAGE not in text:
                whole = text.decode(errors="replace")
            elif name == STANDARD_INPUT and not is_compiled:
                whole = f'#line 1 "{label}"\n{_read(path)}'
            elif file := _file_named(name, path if is_compiled else None):
                whole = _read(file)
            else:
                whole = text.partition(DAMAGE)[0].decode(errors="replace")
            code.append(Instruction(op, (*words[:3], *_encoded(whole[:_CHARACTERS]))))
            for start in range(_CHARACTERS, len(whole), _CHARACTERS):
                code.append(Instruction(Op.SourceContinued, _encoded(whole[start : start + _CHARACTERS])))
        elif op != Op.SourceContinued:
            code.append(Instruction(op, words))
    return rewritten(shader, binary.encode(module.version, module.bound, code, module.generator))


def _is_damaged(instruction: Instruction) -> bool:
    return instruction.op in TEXT_STARTS and DAMAGE in text_of(instruction)


def _text_from(code: Sequence[Instruction], start: int) -> bytes:
    end = start + 1
    while code[end].op == Op.SourceContinued:
        end += 1
    return b"".join(map(text_of, code[start:end]))


def _encoded(text: str) -> tuple[int, ...]:
    return encode_string(text.replace("\0", " ").encode(errors="replace").decode())


def _read(path: Path) -> str:
    return re.sub(r"\r\n?", "\n", files.read_bytes(path, binary.MAX_BYTES).decode("utf-8-sig", "replace"))


def _file_named(name: str, compiled: Path | None) -> Path | None:
    """The names in a .spv are another's word, so only what is named like a shader's source is read for them."""
    places = [Path(name)]
    if compiled:
        places = [
            each for each in (*places, compiled.parent / base_name(name)) if each.suffix.lower() in SOURCE_ENDINGS
        ]
    return next(filter(os.path.isfile, places), None)
