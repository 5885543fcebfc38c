"""Structural validation, so that a damaged module is an error here and not a crash in a driver.

It checks the layout of the module, the operands of each instruction and their types, that every id is defined once and
dominates its uses, and that control flow is structured and free of recursion. It is no substitute for spirv-val.
Of a module with a capability whose instructions are unknown here, only the control flow is checked.
"""

import graphlib

from vkcompute.errors import ShaderError, UnsupportedError
from vkcompute.toolchain import blocks as flow
from vkcompute.toolchain.blocks import BasicBlock
from vkcompute.toolchain.features import is_fully_known
from vkcompute.toolchain.module import Function, Module
from vkcompute.toolchain.opcodes import Capability, Op
from vkcompute.toolchain.signatures import (
    GLSL_SIGNATURES,
    IMAGE_OPS,
    SIGNATURES,
    WITH_RESULT,
    image_operands,
    letters,
    value_positions,
)
from vkcompute.toolchain.types import Opaque, Pointer, Reference
from vkcompute.toolchain.validation.declarations import Declarations, damaged, refuse_instruction
from vkcompute.toolchain.validation.operands import fits

_MAY_BE_POINTER = {Op.Variable, Op.AccessChain, Op.InBoundsAccessChain, Op.ImageTexelPointer, Op.CopyObject}
_GIVE_POINTER = _MAY_BE_POINTER - {Op.CopyObject}
# What else may give a variable pointer.
_CHOOSING = {Op.Phi, Op.Select, Op.Load, Op.FunctionCall, Op.PtrAccessChain, Op.CompositeExtract, Op.Undef}
# Whether these fit depends on the values of their constants, not only on their operands' types.
_BY_VALUE = {op for op, text in SIGNATURES.items() if "c" in text} | _GIVE_POINTER


def validate(module: Module) -> None:
    """Raise ShaderError for a damaged module, and UnsupportedError for an instruction that vkcompute does not know."""
    if is_fully_known(module):
        declarations = Declarations(module)
        checker = _Checker(module, declarations)
        for function in module.functions.values():
            checker.check(function)
        declarations.check_references()
    else:
        _check_flow_alone(module)
    calls = {id_: {w[2] for op, w in each.body if op == Op.FunctionCall} for id_, each in module.functions.items()}
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        raise damaged("a function calls itself, which Vulkan forbids") from None


def _check_flow_alone(module: Module) -> None:
    try:
        for function in module.functions.values():
            blocks = flow.split(module, function)
            _check_flow(blocks, *flow.dominators(blocks))
    except ShaderError:
        if unknown := module.capabilities - set(Capability):  # which may have other ways to end a block
            raise UnsupportedError(f"needs {module.describe_capability(min(unknown))}") from None
        raise


class _Checker:
    def __init__(self, module: Module, declarations: Declarations) -> None:
        self._module = module
        self._declarations = declarations
        self._fitting: set[tuple[object, ...]] = set()  # the combinations of types and literals found to fit

    def check(self, function: Function) -> None:
        for op, words in function.body:
            if op == Op.Label and len(words) == 1:
                self._declarations.define(words[0])
            elif op not in SIGNATURES:
                raise refuse_instruction(op)
            elif op in WITH_RESULT and len(words) >= 2 and letters(SIGNATURES[op], len(words) - 2) is not None:
                self._declarations.define(words[1])
            elif op in WITH_RESULT or letters(SIGNATURES[op], len(words)) is None:
                raise damaged(f"Op{Op(op).name} has {len(words)} operands")
        blocks = flow.split(self._module, function)
        bits, above = flow.dominators(blocks)
        _check_flow(blocks, bits, above)
        self._check_values(function, blocks, bits, above)

    def _check_values(
        self, function: Function, blocks: dict[int, BasicBlock], bits: dict[int, int], above: dict[int, int]
    ) -> None:
        type_of = self._declarations.value_types | self._declarations.parameter_types[function.id]
        home: dict[int, int] = {}  # the bit of the block that defines each value; -1 if it is unreachable
        phis = []
        for label, block in blocks.items():
            bit, outside = bits.get(label, -1), ~above[label] if label in above else 0
            opening = Op.Phi if block.sources or label not in bits else Op.Variable  # what may come first, and only so
            for op, words in (*block.code, block.end):
                if op != opening:
                    opening = Op.Nop
                    if op in (Op.Phi, Op.Variable):
                        raise damaged(f"Op{Op(op).name} %{words[1]} is out of place")
                if op == Op.Phi:
                    phis.append((block, words))
                    operands = []
                else:
                    operands = [words[at] for at in value_positions(op, len(words))]
                for value in operands:
                    if value not in type_of or home.get(value, 0) & outside:
                        raise damaged(f"Op{Op(op).name} uses %{value}, which is not a value defined before it")
                self._check_types(function, op, words, operands, [type_of[value] for value in operands])
                if op in WITH_RESULT:
                    type_of[words[1]], home[words[1]] = words[0], bit
        for block, (type_, id_, *pairs) in phis:
            if sorted(pairs[1::2]) != sorted(block.sources) or len(pairs) % 2:
                raise damaged(f"OpPhi %{id_} does not name each way into its block once")
            for value, source in zip(pairs[::2], pairs[1::2], strict=True):
                if type_of.get(value) != type_ or home.get(value, 0) & ~above.get(source, -1):
                    raise damaged(f"OpPhi %{id_} uses %{value}, which is not of its type or not defined in time")

    def _check_types(
        self, function: Function, op: int, words: tuple[int, ...], operands: list[int], types: list[int]
    ) -> None:
        module, has_result = self._module, op in WITH_RESULT
        key: tuple[object, ...] = (op, words[0] if has_result else function.id, *types)
        first = 2 * has_result
        if op in _BY_VALUE:
            key += tuple(id_ if id_ in module.constants else 0 for id_ in operands)
        if len(words) - first > len(operands):
            kinds = letters(SIGNATURES[op], len(words) - first) or ""
            key += tuple(word for word, letter in zip(words[first:], kinds, strict=True) if letter == "#")
        if key in self._fitting:
            return
        result = module.types.get(words[0]) if has_result else function.result
        is_chosen = op in _CHOOSING and result is not None and self._declarations.is_variable_pointer(result)
        if result is None or (has_result and not is_chosen and not _may_give(op, result)):
            raise damaged(f"Op{Op(op).name} %{words[1]} has a result of no fitting type")
        if op == Op.ExtInstWithForwardRefsKHR:
            raise refuse_instruction(op)
        if op == Op.ExtInst:
            _check_extended(module, words)
        if op == Op.FunctionCall:
            is_right = self._declarations.function_types.get(words[2]) == (words[0], *types)
            is_right &= words[2] != module.entry.id
        else:
            known = [module.constants[id_][1] if id_ in module.constants else None for id_ in operands]
            given = [module.types[id_] for id_ in types]
            is_right = fits(op, result, given, known, words[first:], self._declarations.is_variable_pointer)
            is_right &= op not in IMAGE_OPS or image_operands(op, words) is not None
        if not is_right:
            raise damaged(f"the operands of Op{Op(op).name}{f' %{words[1]}' if has_result else ''} do not fit it")
        self._fitting.add(key)


def _may_give(op: int, result: object) -> bool:
    if isinstance(result, Opaque):
        return op == Op.FunctionCall and result.name == "void"
    if isinstance(result, Reference):
        return op not in (Op.Variable, Op.ImageTexelPointer)
    return op in _MAY_BE_POINTER if isinstance(result, Pointer) else op not in _GIVE_POINTER


def _check_extended(module: Module, words: tuple[int, ...]) -> None:
    name = module.imports.get(words[2])
    if name is None:
        raise damaged(f"OpExtInst %{words[1]} names no instruction set")
    if words[3] not in GLSL_SIGNATURES:
        raise damaged(f"GLSL.std.450 has no instruction {words[3]} for compute shaders")


def _check_flow(blocks: dict[int, BasicBlock], bits: dict[int, int], above: dict[int, int]) -> None:
    """Every cycle is a declared loop, and every choice either declares where it ends or leaves a construct."""
    first = next(iter(blocks.values()))
    merges = [block.merge.words[0] for block in blocks.values() if block.merge]
    if first.sources or len(set(merges)) < len(merges):
        raise damaged("a branch leads to the start of a function, or two constructs end in one block")
    exits = set(merges)
    for block in blocks.values():
        if block.merge:
            is_loop = block.merge.op == Op.LoopMerge
            named = block.merge.words[: 1 + is_loop]
            ends = (Op.Branch, Op.BranchConditional) if is_loop else (Op.BranchConditional, Op.Switch)
            if block.end.op not in ends or not set(named) <= blocks.keys() or named[0] in (block.label, *named[1:]):
                raise damaged(f"the construct that starts at %{block.label} is malformed")
            if block.label in bits and any(not above.get(label, -1) & bits[block.label] for label in named):
                raise damaged(f"the construct that starts at %{block.label} can be entered elsewhere")
            exits.update(named[1:], block.targets if block.end.op == Op.Switch else ())
            if len(set(block.cases)) < len(block.cases):
                raise damaged(f"the switch at %{block.label} has one value twice")
    for label, bit in bits.items():
        block = blocks[label]
        last_part = block.merge.words[1] if block.merge and block.merge.op == Op.LoopMerge else 0  # 0 is no label
        back = [source for source in block.sources if bits.get(source, 0) >= bit]
        if back and not (len(back) == 1 and above[back[0]] & bits.get(last_part, 0)):
            raise damaged(f"a branch leads back to %{label}, and not from the last part of a loop that starts there")
        if last_part in bits and not back:
            raise damaged(f"the loop at %{label} has no way back to its start")
        is_choice = block.end.op == Op.Switch or len(set(block.targets)) > 1
        if is_choice and not block.merge and (block.end.op == Op.Switch or exits.isdisjoint(block.targets)):
            raise damaged(f"the branch at %{label} is not structured")
