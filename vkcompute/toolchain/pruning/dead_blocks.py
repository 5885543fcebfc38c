"""Emptying the blocks that a module's constants switch off.

A block that cannot run keeps its label and its branch, and loses the rest. So control flow stays as structured as it
was, and any compiler drops the empty shells.
"""

from collections.abc import Iterator, Mapping

from vkcompute.toolchain import blocks as flow
from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.module import Function, Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.pruning.folding import Folding, Known, certain_values
from vkcompute.toolchain.rewriter import BOOL, Rewriter
from vkcompute.toolchain.types import Scalar

_SHELL = {Op.Label, Op.LoopMerge, Op.SelectionMerge, Op.Branch, Op.Return, Op.Unreachable}
_CHOICES = (Op.BranchConditional, Op.Switch)


def without_dead_blocks(module: Module, subgroup_size: int | None) -> bytes:
    certain = certain_values(module, subgroup_size)
    rewriter = Rewriter(module)
    bodies = {id_: list(_live_code(rewriter, function, certain)) for id_, function in module.functions.items()}
    function = 0
    for instruction in module.instructions:
        if instruction.op == Op.FunctionEnd:
            for each in bodies[function]:
                rewriter.copy(each)
            function = 0
        if not function or instruction.op == Op.FunctionParameter:
            rewriter.copy(instruction)
        if instruction.op == Op.Function:
            function = instruction.words[1]
    return rewriter.finish()


def _live_code(rewriter: Rewriter, function: Function, certain: Mapping[int, Known]) -> Iterator[Instruction]:
    blocks = flow.split(rewriter.module, function)
    folding, label = Folding(rewriter.module, blocks, certain), 0
    for op, words in function.body:
        label = words[0] if op == Op.Label else label
        is_live = label in folding.live
        if op in _CHOICES:
            words = (_selector(rewriter, folding, blocks[label]), *words[1:])
        elif op == Op.Phi and is_live:
            pairs = zip(words[2::2], words[3::2], strict=True)
            words = words[:2]
            for value, source in pairs:
                words += (value if folding.can_follow(source, label) else rewriter.once(Op.Undef, of=words[0]), source)
        elif op == Op.ReturnValue and not is_live:
            words = (rewriter.once(Op.Undef, of=rewriter.type_of[words[0]]),)
        elif not is_live and op not in _SHELL:
            continue
        yield Instruction(op, words)


def _selector(rewriter: Rewriter, folding: Folding, block: BasicBlock) -> int:
    """What a branch or switch is to test: a constant if the outcome is known, or if it never runs."""
    selector = block.end.words[0]
    type_ = BOOL if block.end.op == Op.BranchConditional else rewriter.module.types[rewriter.type_of[selector]]
    known = folding.values.get(selector) if block.label in folding.live else (type_, 0)
    return rewriter.number(type_, known[1]) if known and isinstance(type_, Scalar) else selector
