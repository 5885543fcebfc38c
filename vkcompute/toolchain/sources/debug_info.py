"""Making a compiler's source lines like glslang's, which the checker reads."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from vkcompute.base import files
from vkcompute.toolchain.binary import MAX_BYTES, Instruction, decode_string, encode_string
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.sources.request import KERNEL, Request

_CHARACTERS = 60_000  # of text in one instruction, which holds 65,535 words; a character takes at most one


def with_source_files(code: list[Instruction], request: Request) -> list[Instruction]:
    """The module with its main file named as the caller did, and with the text of its files.

    Declarations have no line of their own, so they are searched for in that text.
    """
    paths = {words[0]: decode_string(words[1:]) for op, words in code if op == Op.String}
    sources = [words for op, words in code if op == Op.Source]
    if not request.lines or not paths or not sources:
        return code
    own = {id_ for id_, path in paths.items() if Path(path) == request.absolute}
    label = encode_string(str(request.path).encode(errors="replace").decode())
    code = [
        Instruction(Op.String, (each.words[0], *label)) if each.op == Op.String and each.words[0] in own else each
        for each in code
        if each.op != Op.SourceContinued and not (each.op == Op.Source and len(each.words) > 3)
    ]
    entry = next(decode_string(words[2:]) for op, words in code if op == Op.EntryPoint)
    main_first = sorted(paths, key=lambda id_: id_ not in own)
    ids = {paths[id_]: id_ for id_ in main_first if os.path.isabs(paths[id_]) and os.path.isfile(paths[id_])}
    added = [each for path, id_ in ids.items() for each in _text_of(path, entry, (*sources[0][:2], id_))]
    end = max(at for at, (op, _) in enumerate(code) if op == Op.String) + 1
    return [*code[:end], Instruction(Op.Source, sources[0][:2]), *added, *code[end:]]


def _text_of(path: str, entry: str, opening: tuple[int, ...]) -> Iterator[Instruction]:
    """`opening` is the language, its version and the id of the file's name."""
    text = re.sub(r"\r\n?", "\n", files.read_bytes(path, MAX_BYTES).decode("utf-8-sig", "replace"))
    # The group sizes of other entry points must not be found in place of this one's.
    text = KERNEL.sub(lambda kernel: kernel[0] if kernel[1] == entry else re.sub(".", " ", kernel[0]), text)
    yield Instruction(Op.Source, (*opening, *encode_string(text[:_CHARACTERS])))
    for start in range(_CHARACTERS, len(text), _CHARACTERS):
        yield Instruction(Op.SourceContinued, encode_string(text[start : start + _CHARACTERS]))
