"""Integers that follow from an invocation's ids and the push constants alone.

Such an index is better worked out again after a pause than saved. The compiler then sees how it runs from one
invocation to the next, and can vectorize the loop over them.
"""

from collections import Counter
from dataclasses import replace

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.signatures import value_positions
from vkcompute.toolchain.translate import scalars
from vkcompute.toolchain.translate.analysis import CHAINS, Facts
from vkcompute.toolchain.translate.values import scalar_of
from vkcompute.toolchain.types import Scalar, Vector

# None of these has an effect or can trap, so it may run where the shader would not have reached it.
_PURE = {*scalars.RULES, *scalars.FUNCTIONS, Op.Load, Op.Bitcast, Op.Select}
_PURE |= {Op.CompositeConstruct, Op.CompositeExtract, Op.VectorShuffle}


def hoist(module: Module, facts: Facts) -> tuple[list[Instruction], Facts]:
    """The instructions that give those integers, and the function without them."""
    code = [instruction for label in facts.order for instruction in facts.blocks[label].code]
    set_once = _variables_set_once(code)
    invariant = {v.id for v in module.variables.values() if v.storage in (Storage.Input, Storage.PushConstant)}
    invariant |= module.constants.keys()
    hoisted = []
    for instruction in code:
        op, words = instruction
        if op == Op.Store:
            if words[0] in set_once and words[1] in invariant and _is_integer(module, set_once[words[0]]):
                hoisted += [set_once[words[0]], instruction]
                invariant.add(words[0])
            continue
        if op in CHAINS:  # a varying index might be in range only where the shader uses it
            is_movable = all(index in module.constants for index in words[3:])
        else:
            is_movable = op in _PURE and _is_integer(module, instruction)
        if is_movable and all(words[at] in invariant for at in value_positions(op, len(words))):
            hoisted.append(instruction)
            invariant.add(words[1])
    moved = set(hoisted)
    blocks = {
        label: replace(block, code=[instruction for instruction in block.code if instruction not in moved])
        for label, block in facts.blocks.items()
    }
    return hoisted, replace(facts, blocks=blocks)


def _is_integer(module: Module, instruction: Instruction) -> bool:
    """Whether a result, or what a variable holds, is a scalar or a vector of integers or booleans."""
    type_ = module.types[instruction.words[0]]
    type_ = getattr(type_, "target", type_)
    return isinstance(type_, Scalar | Vector) and scalar_of(type_).kind != "float"


def _variables_set_once(code: list[Instruction]) -> dict[int, Instruction]:
    """The declarations of the variables that at most one instruction may write to."""
    declarations = {each.words[1]: each for each in code if each.op == Op.Variable and not each.words[3:]}
    variable_of = {id_: id_ for id_ in declarations}
    writers = Counter[int]()
    for op, words in code:
        if op in CHAINS and words[2] in variable_of:
            variable_of[words[1]] = variable_of[words[2]]
        elif op != Op.Load:
            writers.update(variable_of[words[at]] for at in value_positions(op, len(words)) if words[at] in variable_of)
    return {id_: declaration for id_, declaration in declarations.items() if writers[id_] <= 1}
