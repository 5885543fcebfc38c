"""Which of a function's blocks can run, given the values of the module's constants.

This is conditional constant propagation. It starts from the first block alone, and takes a value to be constant until
a block that can run shows otherwise. A local variable is constant if all the stores that can run agree.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from vkcompute.toolchain import blocks as flow
from vkcompute.toolchain import constants
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.constants import Operand
from vkcompute.toolchain.ids import operand_positions, result_of
from vkcompute.toolchain.module import CONSTANTS, Module
from vkcompute.toolchain.opcodes import BuiltIn, Op
from vkcompute.toolchain.types import Scalar

Known = Operand | None  # None for a value that is only known as the shader runs

_DEVICES_OWN = (Op.CooperativeMatrixLengthKHR, Op.CooperativeMatrixLengthNV)
_ORDERS = {"Equal": "eq", "NotEqual": "ne", "LessThan": "lt", "GreaterThan": "gt"}
_ORDERS |= {"LessThanEqual": "le", "GreaterThanEqual": "ge"}
_FLOAT_TESTS: dict[int, Callable[[Any, Any], bool]] = {  # of numbers, on which ordered and unordered tests agree
    Op[f"F{kind}{name}"]: getattr(operator, test) for kind in ("Ord", "Unord") for name, test in _ORDERS.items()
}


def certain_values(module: Module, subgroup_size: int | None = None) -> dict[int, Known]:
    """The constants that have the same value on any device, and what gl_SubgroupSize holds if that is given."""
    found: dict[int, Known] = {}
    for op, words in module.instructions:
        if op in CONSTANTS and words[1] in module.constants and op != Op.Undef:
            parts = words[2:] if op in (Op.ConstantComposite, Op.SpecConstantComposite) else ()
            if op == Op.SpecConstantOp:
                if words[2] in _DEVICES_OWN:
                    continue
                spelled_out = (*words[:2], *words[3:])
                parts = tuple(spelled_out[at] for at in operand_positions(module, words[2], spelled_out))
            if all(part in found for part in parts):
                found[words[1]] = module.constants[words[1]]
    for id_, variable in module.variables.items():
        if subgroup_size and module.builtin(id_) == BuiltIn.SubgroupSize:
            found[id_] = variable.type, subgroup_size
    return found


def plain_variables(module: Module, blocks: Mapping[int, BasicBlock]) -> set[int]:
    """A function's variables that it only loads and stores as a whole."""
    code = [instruction for block in blocks.values() for instruction in (*block.code, block.end)]
    found = {words[1] for op, words in code if op == Op.Variable}
    for op, words in code:
        if op != Op.Load and not found.isdisjoint(words):
            found -= {words[at] for at in operand_positions(module, op, words) if op != Op.Store or at}
    return found


def folded(module: Module, op: int, words: tuple[int, ...], known: Callable[[int], Known]) -> Known:
    """The value of an instruction that only computes, if what is known of its operands decides it."""
    type_ = module.types[words[0]]
    if not isinstance(type_, Scalar):
        return None
    if op == Op.CopyObject:
        return known(words[2])
    if op == Op.Select and (condition := known(words[2])):
        return known(words[3] if condition[1] else words[4])
    if op in (Op.LogicalAnd, Op.LogicalOr) and (deciding := (type_, op == Op.LogicalOr)) in map(known, words[2:]):
        return deciding
    if op not in constants.EVALUATED and op not in _FLOAT_TESTS and op != Op.Bitcast:
        return None
    given = words[2:3] if op == Op.CompositeExtract else words[2:]
    operands = {id_: value for id_ in given if (value := known(id_))}
    if len(operands) < len(set(given)):
        return None
    if op in _FLOAT_TESTS:
        a, b = (operands[id_][1] for id_ in given)
        return (type_, _FLOAT_TESTS[op](a, b)) if type(a) is float and a == a and b == b else None
    if op == Op.Bitcast:
        if type(number := operands[words[2]][1]) is not int or "int" not in type_.kind:
            return None
        return type_, constants.wrap(number, type_.bits, type_.kind == "int")
    if op in (Op.FConvert, Op.QuantizeToF16):  # whose rounding is the device's own
        return None
    try:
        return type_, constants.evaluate(type_, op, words[2:], operands.__getitem__)
    except IndexError:  # an element beyond an array that a constant has shortened
        return None


class Folding:
    """`live` has the blocks that can run, and `values` what is known of the values in them."""

    def __init__(self, module: Module, blocks: dict[int, BasicBlock], certain: Mapping[int, Known]) -> None:
        self._module = module
        self._variables = plain_variables(module, blocks)
        self._edges: set[tuple[int, int]] = set()
        self.values = dict(certain)  # for a variable, what it holds
        self.live = {next(iter(blocks))}
        order = flow.reachable(blocks)
        self._has_changed = True
        while self._has_changed:
            self._has_changed = False
            for label in order:
                if label in self.live:
                    self._visit(blocks[label])

    def _meet(self, id_: int, value: Known) -> None:
        if id_ not in self.values:
            self.values[id_], self._has_changed = value, True
        elif self.values[id_] is not None and self.values[id_] != value:
            self.values[id_], self._has_changed = None, True

    def _visit(self, block: BasicBlock) -> None:
        module, known = self._module, self.values.get
        for op, words in block.code:
            if op == Op.Store and words[0] in self._variables:
                self._meet(words[0], known(words[1]))
            elif op == Op.Variable:
                for initializer in words[3:] if words[1] in self._variables else ():
                    self._meet(words[1], known(initializer))
            elif op == Op.Load:
                is_variable = words[2] in self._variables or words[2] in module.variables
                self._meet(words[1], known(words[2]) if is_variable else None)
            elif op == Op.Phi:
                for value, source in zip(words[2::2], words[3::2], strict=True):
                    if (source, block.label) in self._edges:
                        self._meet(words[1], known(value))
            elif (id_ := result_of(module, op, words)) and known(id_, ()) is not None:
                self._meet(id_, folded(module, op, words, known))
        for target in self._taken(block):
            if (block.label, target) not in self._edges:
                self._edges.add((block.label, target))
                self.live.add(target)
                self._has_changed = True

    def _taken(self, block: BasicBlock) -> tuple[int, ...]:
        op, words = block.end
        if op not in (Op.BranchConditional, Op.Switch) or not (test := self.values.get(words[0])):
            return block.targets
        type_, value = test
        if op == Op.BranchConditional or not isinstance(type_, Scalar):
            return (block.targets[0 if value else 1],)
        cases = [case % (1 << type_.bits) for case in block.cases]
        return (dict(zip(cases, block.targets[1:], strict=True)).get(value % (1 << type_.bits), block.targets[0]),)

    def can_follow(self, source: int, target: int) -> bool:
        return (source, target) in self._edges
