"""Getting file names and the formats of `debugPrintfEXT` through glslang 12 whole, where they are not ASCII.

It packs each byte of a string with its sign, so one above 127 turns the rest of its word into 0xFF. That loses up to
three bytes, which may hold a specifier or the string's end.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from vkcompute.base import files, wording
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.opcodes import Op

TEXT_STARTS = {Op.String: 1, Op.Source: 3, Op.SourceContinued: 0}  # the word at which each has its text
DAMAGE = b"\xff"  # which UTF-8 never has

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_LITERAL = re.compile(r'^[ \t]*#[ \t]*(?:include|line|error)\b.*|("(?:[^"\\\n]|\\.)*")', re.MULTILINE)
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")


class AsciiSource:
    """`text` is the source with an ASCII stand-in for each other character of its string literals.

    `code` is the source with spaces for its comments.
    """

    def __init__(self, source: str, code: str) -> None:
        self._mark = "~u"
        while self._mark in source:
            self._mark += "u"
        self.text = source
        for start, end in reversed([found.span() for found in _LITERAL.finditer(code) if found[1]]):
            literal = _BEYOND_ASCII.sub(self._stand_in, source[start:end])
            self.text = self.text[:start] + literal + self.text[end:]

    def _stand_in(self, character: re.Match[str]) -> str:
        return f"{self._mark}{character[0].encode(errors='replace').hex()};"

    def restored(self, spirv: bytes, label: str, folders: Sequence[Path]) -> bytes:
        """The module with the literals' own characters, and with the name of the source and of each include whole."""
        module = binary.decode(spirv)
        code = list(module.instructions)
        stand_in = re.compile(f"{self._mark}([0-9a-f]+);".encode())
        for at, (op, words) in enumerate(module.instructions):
            if op not in TEXT_STARTS or len(words) <= (start := TEXT_STARTS[Op(op)]):
                continue
            text = text_of(code[at])[: 4 * (len(words) - start) - 1]  # the last byte was its end, damaged or not
            text = stand_in.sub(lambda found: bytes.fromhex(found[1].decode()), text)
            if op == Op.String and DAMAGE in text:
                text = self._name_among_files(words[1:], label, folders) or _what_is_left(text, label)
            code[at] = Instruction(op, (*words[:start], *_packed(text)))
        if code == module.instructions:
            return spirv
        return binary.encode(module.version, module.bound, code, module.generator)

    def _name_among_files(self, damaged: tuple[int, ...], label: str, folders: Sequence[Path]) -> bytes | None:
        """A file's name is known by what would become of it."""
        names = (name.encode(errors="replace") for name in (label, *_includes(self.text, folders)))
        return next((name for name in names if _as_damaged(name) == damaged), None)


def _what_is_left(literal: bytes, label: str) -> bytes:
    """Of one in an include, which glslang reads by itself."""
    left = literal.replace(DAMAGE, b"?").decode(errors="replace")
    wording.warn(
        f"{label}: this glslang damages an included string that is not ASCII, and has made it {left!r:.80}; "
        "move it into the main file, or use a newer glslang",
        RuntimeWarning,
    )
    return left.encode()


def text_of(instruction: Instruction) -> bytes:
    """Of one of the instructions in `TEXT_STARTS`."""
    words = instruction.words[TEXT_STARTS[Op(instruction.op)] :]
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]


def _packed(text: bytes) -> tuple[int, ...]:
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.ljust(4 * count, b"\0"))


def _as_damaged(name: bytes) -> tuple[int, ...]:
    words = []
    for word in _packed(name):
        for shift in (8, 16, 24):
            if word >> (shift - 1) & 1:
                word |= 0xFFFFFFFF << shift & 0xFFFFFFFF
        words.append(word)
    return tuple(words)


def _includes(source: str, include_dirs: Sequence[Path]) -> Iterator[str]:
    """Every file that may be included, as glslang would name it."""
    waiting = [(source, [folder.as_posix() for folder in include_dirs])]
    seen = set()
    while waiting:
        text, folders = waiting.pop()
        for included in _INCLUDE.findall(text):
            for name in filter(os.path.isfile, (f"{folder}/{included}" for folder in folders)):
                yield name
                if (real := os.path.realpath(name)) not in seen:
                    seen.add(real)
                    inner = files.read_bytes(name, binary.MAX_BYTES).decode("utf-8-sig", "replace")
                    waiting.append((inner.replace("\r", "\n"), [name.rpartition("/")[0], *folders]))
