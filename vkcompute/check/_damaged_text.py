"""Mending the file names and the source that glslang 12 writes into a module, where they are not ASCII.

It packs each byte with its sign, so one above 127 turns the rest of its word into 0xFF. Line ends are lost with the
rest, and everything after a comment in another script would be found on the wrong line.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from vkcompute.base import files
from vkcompute.check._source_text import SOURCE_ENDINGS, STANDARD_INPUT, base_name
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction, decode_string, encode_string
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.shader import Shader, module_of, rewritten

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_TEXT_STARTS = {Op.String: 1, Op.Source: 3, Op.SourceContinued: 0}  # the word at which each has its text
_CHARACTERS = 60_000  # of text in one instruction


def mended(shader: Shader, path: Path, include_dirs: Sequence[Path]) -> Shader:
    """The shader with what was damaged taken from its files. A text whose file is gone ends before the damage."""
    if not any(map(_is_damaged, module_of(shader).instructions)):
        return shader
    module, is_compiled = binary.decode(shader.spirv), path.suffix.lower() == ".spv"
    label = str(path).replace("\\", "/")
    known = {} if is_compiled else {_as_damaged(name): name for name in (label, *_includes(path, include_dirs))}
    names: dict[int, str] = {}
    code: list[Instruction] = []
    for at, (op, words) in enumerate(module.instructions):
        if op == Op.String:
            names[words[0]] = known.get(tuple(words[1:])) or decode_string(words[1:])
            code.append(Instruction(op, (words[0], *_encoded(names[words[0]]))))
        elif op == Op.Source and len(words) > 3:
            text, name = _text_from(module.instructions, at), names.get(words[2], "")
            if b"\xff" not in text:
                whole = text.decode(errors="replace")
            elif name == STANDARD_INPUT and not is_compiled:
                whole = f'#line 1 "{label}"\n{_read(path)}'
            elif file := _file_named(name, path if is_compiled else None):
                whole = _read(file)
            else:
                whole = text.partition(b"\xff")[0].decode(errors="replace")
            code.append(Instruction(op, (*words[:3], *_encoded(whole[:_CHARACTERS]))))
            for start in range(_CHARACTERS, len(whole), _CHARACTERS):
                code.append(Instruction(Op.SourceContinued, _encoded(whole[start : start + _CHARACTERS])))
        elif op != Op.SourceContinued:
            code.append(Instruction(op, words))
    return rewritten(shader, binary.encode(module.version, module.bound, code, module.generator))


def _bytes_of(instruction: Instruction) -> bytes:
    words = instruction.words[_TEXT_STARTS[Op(instruction.op)] :]
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]


def _is_damaged(instruction: Instruction) -> bool:
    return instruction.op in _TEXT_STARTS and b"\xff" in _bytes_of(instruction)  # which UTF-8 never has


def _text_from(code: Sequence[Instruction], start: int) -> bytes:
    end = start + 1
    while code[end].op == Op.SourceContinued:
        end += 1
    return b"".join(map(_bytes_of, code[start:end]))


def _encoded(text: str) -> tuple[int, ...]:
    return encode_string(text.replace("\0", " ").encode(errors="replace").decode())


def _as_damaged(name: str) -> tuple[int, ...]:
    words = []
    for word in _encoded(name):
        for shift in (8, 16, 24):
            if word >> (shift - 1) & 1:
                word |= 0xFFFFFFFF << shift & 0xFFFFFFFF
        words.append(word)
    return tuple(words)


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


def _includes(path: Path, include_dirs: Sequence[Path]) -> Iterator[str]:
    """Every file that may be included, as glslang would name it."""
    waiting = [(path, [folder.resolve().as_posix() for folder in (path.parent, *include_dirs)])]
    seen = set()
    while waiting:
        file, folders = waiting.pop()
        for included in _INCLUDE.findall(_read(file)):
            for name in filter(os.path.isfile, (f"{folder}/{included}" for folder in folders)):
                yield name
                if (real := os.path.realpath(name)) not in seen:
                    seen.add(real)
                    waiting.append((Path(name), [name.rpartition("/")[0], *folders]))
