"""A function's basic blocks, and which of them dominate which."""

from dataclasses import dataclass, field

from vkcompute.errors import ShaderError
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.lines import Line, located
from vkcompute.toolchain.module import Function, Module, is_non_semantic
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import WITH_RESULT
from vkcompute.toolchain.types import Scalar

_ENDS = {Op.Branch, Op.BranchConditional, Op.Switch, Op.Return, Op.ReturnValue, Op.Unreachable}
_MERGES = {Op.LoopMerge, Op.SelectionMerge}
_WITHOUT_EFFECT = {Op.Nop, Op.Line, Op.NoLine}
_NOT_CODE = {*_ENDS, *_MERGES, *_WITHOUT_EFFECT, Op.Label}


@dataclass
class BasicBlock:
    label: int
    code: list[Instruction]  # without the merge and the end
    merge: Instruction | None
    end: Instruction
    lines: list[Line | None]  # the source line of each instruction of the code, and then of the end
    targets: tuple[int, ...] = ()  # a switch's default comes first
    cases: tuple[int, ...] = ()  # a switch's unsigned values, for the targets after the first
    sources: list[int] = field(default_factory=list)


def split(module: Module, function: Function) -> dict[int, BasicBlock]:
    """The blocks of a function by label, in the module's order. Of debug information only the lines are kept."""
    blocks: dict[int, BasicBlock] = {}
    has_notes = any(map(is_non_semantic, module.imports.values()))
    label, merge, code, lines = 0, None, list[Instruction](), list[Line | None]()
    for instruction, line in located(module, function):
        op, words = instruction
        if op not in _NOT_CODE:
            if has_notes and module.is_note(op, words):
                continue
            if merge or not label:
                raise ShaderError("damaged SPIR-V: an instruction is outside any block, or follows a merge")
            code.append(instruction)
            lines.append(line)
        elif op in _WITHOUT_EFFECT:
            continue
        elif (op == Op.Label) == bool(label) or (merge and op in _MERGES):
            raise ShaderError("damaged SPIR-V: a block has no label or no end")
        elif op == Op.Label:
            (label,) = words
        elif op in _MERGES:
            merge = instruction
        else:
            blocks[label] = BasicBlock(label, code, merge, instruction, [*lines, line])
            label, merge, code, lines = 0, None, [], []
    if label or not blocks:
        raise ShaderError("damaged SPIR-V: a function is empty, or its last block has no end")
    for block in blocks.values():
        _find_targets(module, function, block)
        for target in dict.fromkeys(block.targets):
            if target not in blocks:
                raise ShaderError(f"damaged SPIR-V: a branch to %{target}, which is no block of its function")
            blocks[target].sources.append(block.label)
    return blocks


def _find_targets(module: Module, function: Function, block: BasicBlock) -> None:
    op, words = block.end
    if op == Op.Branch:
        block.targets = words
    elif op == Op.BranchConditional:
        block.targets = words[1:3]
    elif op == Op.Switch:
        step = 3 if _is_wide(module, function, words[0]) else 2
        if (len(words) - 2) % step:
            raise ShaderError("damaged SPIR-V: a switch has a value without a target")
        block.targets = (words[1], *words[1 + step :: step])
        block.cases = tuple(words[at] | (words[at + 1] << 32 if step == 3 else 0) for at in range(2, len(words), step))


def _is_wide(module: Module, function: Function, value: int) -> bool:
    """Whether a value is a 64-bit integer, whose literals take two words."""
    wide = [Scalar("int", 64), Scalar("uint", 64)]
    if not any(type_ in wide for type_ in module.types.values()):
        return False
    if value in module.constants:
        return module.constants[value][0] in wide
    defined = (module.types[words[0]] for op, words in function.body if op in WITH_RESULT and words[1] == value)
    return next(defined, dict(function.parameters).get(value)) in wide


def reachable(blocks: dict[int, BasicBlock]) -> list[int]:
    """The labels that the first block leads to, each before its targets except along a loop's back edge."""
    first = next(iter(blocks))
    seen, finished = {first}, []
    path = [(first, iter(blocks[first].targets))]
    while path:
        target = next((target for target in path[-1][1] if target not in seen), None)
        if target is None:
            finished.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, iter(blocks[target].targets)))
    return finished[::-1]


def dominators(blocks: dict[int, BasicBlock]) -> tuple[dict[int, int], dict[int, int]]:
    """A bit for each reachable block, and for each the bits of those that every path to it passes, its own too.

    One pass is enough where every cycle is entered at its header alone, which the caller must check.
    """
    bits = {label: 1 << at for at, label in enumerate(reachable(blocks))}
    above: dict[int, int] = {}
    for label, bit in bits.items():
        common = -1 if above else 0
        for source in blocks[label].sources:
            common &= above.get(source, -1)
        above[label] = common | bit
    return bits, above
