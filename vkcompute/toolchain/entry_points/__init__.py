"""Choosing one of a module's entry points, and cutting the module down to it.

This works on bare instructions, since what the other entry points use may be nothing that a compute module can have.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from vkcompute.base import wording
from vkcompute.errors import ArgumentTypeError, ShaderError
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction, decode_string
from vkcompute.toolchain.entry_points.capabilities import without_unused_capabilities
from vkcompute.toolchain.entry_points.reach import live_ids, with_owners
from vkcompute.toolchain.opcodes import Op

_COMPUTE_STAGE = 5


class _Entry(NamedTuple):
    stage: int
    function: int
    name: str
    instruction: Instruction


def only_entry(spirv: bytes, name: str | None) -> bytes:
    """A module of one compute entry point and what it uses. One that has no other is given back as it is."""
    module = binary.decode(spirv)
    entries = [
        _Entry(each.words[0], each.words[1], decode_string(each.words[2:]), each)
        for each in module.instructions
        if each.op == Op.EntryPoint and len(each.words) > 2
    ]
    if not entries or (len(entries) == 1 and name is None):
        return spirv
    compute = {entry.name: entry for entry in entries if entry.stage == _COMPUTE_STAGE}
    chosen = compute[choose(name, compute, [entry.name for entry in entries])]
    if len(entries) == 1:
        return spirv
    code = without_unused_capabilities(list(_cut(module.instructions, chosen)))
    return binary.encode(module.version, module.bound, code, module.generator)


def check_name(name: object, shader: str) -> None:
    if not isinstance(name, str | None):
        raise ArgumentTypeError(f"{shader}: entry: expected the name of an entry point, got {name!r:.80}")


def choose(name: str | None, compute: Collection[str], every: Collection[str] = ()) -> str:
    """The entry point that is meant by `name`. Without one, that is the only compute entry point, or else "main"."""
    if not compute and name is None:
        raise ShaderError(f"not a compute shader: it has entry points only for other stages ({', '.join(every)})")
    if name is None:
        if len(compute) > 1 and "main" not in compute:
            raise ShaderError(
                f"has {len(compute)} compute entry points ({', '.join(compute)}); choose one with entry= or --entry"
            )
        return "main" if "main" in compute else next(iter(compute))
    if name not in compute:
        cause = f"the entry point {name!r} is for another stage" if name in every else f"no entry point {name!r:.80}"
        raise ShaderError(f"{cause}; {wording.choices(name, compute) if compute else 'expected a compute shader'}")
    return name


def _cut(code: list[Instruction], entry: _Entry) -> Iterator[Instruction]:
    live = live_ids(code, entry.function)
    for owner, instruction in with_owners(code):
        op, words = instruction
        if op == Op.EntryPoint:
            if instruction is entry.instruction:
                end = next(at for at in range(2, len(words)) if not words[at] >> 24) + 1  # of the name
                yield Instruction(op, (*words[:end], *(variable for variable in words[end:] if variable in live)))
        elif op in (Op.GroupDecorate, Op.GroupMemberDecorate):
            step = 1 if op == Op.GroupDecorate else 2
            targets = [words[at : at + step] for at in range(1, len(words), step) if words[at] in live]
            yield Instruction(op, (words[0], *(word for target in targets for word in target)))
        elif owner is None or owner in live:
            yield instruction
