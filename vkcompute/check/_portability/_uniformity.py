"""Arrays of bindings that are indexed differently from invocation to invocation, without saying so.

AMD's GPUs then take one invocation's binding for a whole subgroup, where NVIDIA's and the CPU drivers hide the fault.
Each invocation's id is followed through what is computed from it, component by component and with no regard to order.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from vkcompute.check._portability._report import Finding
from vkcompute.toolchain.lines import located
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.reference_usage import result_types
from vkcompute.toolchain.reflection import array_kind
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.signatures import (
    ATOMICS,
    CHAINS,
    DERIVING,
    SIGNATURES,
    SUBGROUP_OPS,
    WITH_RESULT,
    value_positions,
)
from vkcompute.toolchain.types import Pointer, Vector

_REMEDY = (
    "wrap the index in nonuniformEXT() (NonUniformResourceIndex in HLSL and Slang) where it is used, "
    "or give all of a group the same index"
)
_SAME, _MAY_DIFFER, _DIFFERS = range(3)
_COPYING = {Op.Load, Op.CopyObject, Op.Bitcast, Op.UConvert, Op.SConvert}
_KEEPING_APART = {Op.IAdd, Op.ISub, Op.IMul, Op.UMod, Op.SMod, Op.SRem, Op.BitwiseAnd, Op.BitwiseXor, Op.BitwiseOr}
_DIVIDING, _SHIFTING = {Op.UDiv, Op.SDiv}, {Op.ShiftRightLogical, Op.ShiftRightArithmetic}
_TO_A_HANDLE = DERIVING | {Op.Load, Op.Image, Op.SampledImage}
_REDUCE = 0  # a group operation


class _Component(NamedTuple):
    level: int = _SAME
    run: int = 0  # of an id as it is: the group's size along its axis, by which it divides to the same number in all


_Value = tuple[_Component, ...]  # of a vector, or one for all that a value holds
_UNIFORM: _Value = (_Component(),)


def unmarked_indices(shader: Shader) -> Iterator[Finding]:
    """A failure where an index is plain arithmetic on an id, and a warning where data or a branch may even it out."""
    module = module_of(shader)
    arrays = {id_ for id_, variable in module.variables.items() if array_kind(module, variable)}
    if not arrays:
        return
    values, marked = _Values(module), _marked(module)
    tests = {words[1]: op for op, words in module.instructions if values.singles_out(op, words)}
    alone_until = 0  # the label that ends a branch which is taken only by invocations that agree
    for (op, words), line in located(module):
        if op == Op.BranchConditional and not alone_until and tests.get(words[0], Op.INotEqual) != Op.INotEqual:
            alone_until = words[2]
        elif op == Op.FunctionEnd or (op == Op.Label and words[0] == alone_until):
            alone_until = 0
        elif op in CHAINS and words[2] in arrays and words[3:] and not alone_until and marked.isdisjoint(words[1:4:2]):
            level = values.level_of(words[3])
            is_sure = level == _DIFFERS and Op.INotEqual not in tests.values()  # as in `if (i != 0) return;`
            cause = (
                f"the index of {module.names.get(words[2]) or 'an array of bindings'} "
                f"{'differs' if is_sure else 'may differ'} between the invocations of a group, and is not marked as "
                "nonuniform; Vulkan leaves that undefined, and AMD's compiler takes one binding for a whole subgroup"
            )
            if level != _SAME:
                yield Finding("failure" if is_sure else "warning", "nonuniform", shader.name, cause, _REMEDY)._at(line)


def _marked(module: Module) -> set[int]:
    """What is decorated as NonUniform, and the pointers that such a pointer, texture or sampler was made from."""
    marked = {id_ for id_, decorations in module.decorations.items() if Decoration.NonUniform in decorations}
    for op, words in reversed(module.instructions):
        if op in _TO_A_HANDLE and words[1] in marked:
            marked.update(words[2:4] if op == Op.SampledImage else words[2:3])
    return marked


def _joined(components: Iterable[_Component], most: int = _DIFFERS) -> _Component:
    return _Component(min(max((each.level for each in components), default=_SAME), most))


class _Values:
    """How each value varies within a group. A pointer counts as what it points to."""

    def __init__(self, module: Module) -> None:
        self._module, self._types = module, result_types(module)
        self._roots: dict[int, int] = {}  # the variable that a pointer leads into
        self._stores = Counter(words[0] for op, words in module.instructions if op == Op.Store)

        def id_of(*sizes: int) -> _Value:
            return tuple(_Component(_DIFFERS, size) if size > 1 else _Component() for size in sizes)

        ids = dict.fromkeys((BuiltIn.LocalInvocationId, BuiltIn.GlobalInvocationId), id_of(*module.group_size))
        ids |= dict.fromkeys(
            (BuiltIn.LocalInvocationIndex, BuiltIn.SubgroupLocalInvocationId), id_of(math.prod(module.group_size))
        )
        self._values = {
            id_: value for id_ in module.variables for builtin, value in ids.items() if module.builtin(id_) == builtin
        }
        before: dict[int, _Value] = {}
        while before != self._values:
            before = dict(self._values)
            for function in module.functions.values():
                for op, words in function.body:
                    self._follow(function.id, op, words)

    def level_of(self, id_: int) -> int:
        return _joined(self._of(id_)).level

    def singles_out(self, op: int, words: tuple[int, ...]) -> bool:
        """Whether an instruction tells the invocations with one value from all the others."""
        if op in (Op.IEqual, Op.INotEqual):
            return sorted(self.level_of(each) != _SAME for each in words[2:]) == [False, True]
        return op == Op.GroupNonUniformElect

    def _of(self, id_: int) -> _Value:
        return self._values.get(id_, _UNIFORM)

    def _component(self, id_: int, at: int | None) -> _Component:
        value = self._of(id_)
        if len(value) == 1:
            return value[0]
        return value[at] if at is not None and at < len(value) else _joined(value, _MAY_DIFFER)

    def _count(self, id_: int) -> int:
        type_ = self._module.types.get(self._types.get(id_, 0))
        type_ = type_.target if isinstance(type_, Pointer) else type_
        return type_.count if isinstance(type_, Vector) else 1

    def _raise(self, id_: int, value: _Value) -> None:
        """Levels only rise, so the passes end."""
        old = self._of(id_)
        count = max(len(old), len(value))
        pairs = ((old[at % len(old)], value[at % len(value)]) for at in range(count))
        self._values[id_] = tuple(new if new.level > was.level else was for was, new in pairs)

    def _follow(self, function: int, op: int, words: tuple[int, ...]) -> None:
        if op == Op.Store:
            root = self._roots.get(words[0], words[0])
            variable = self._module.variables.get(root)
            if variable is None or variable.storage == Storage.Private:  # what all of a group share is the same to all
                is_only = root == words[0] and self._stores[root] == 1
                value = self._of(words[1])
                weaker = tuple(_joined([each], _MAY_DIFFER) for each in value)
                self._raise(root, value if is_only else weaker if root == words[0] else (_joined(weaker),))
        elif op == Op.FunctionCall:
            for argument, (parameter, _) in zip(words[3:], self._module.functions[words[2]].parameters, strict=True):
                self._raise(parameter, self._of(argument))
                if self._stores[parameter]:
                    self._raise(argument, self._of(parameter))
            self._raise(words[1], self._of(words[2]))
        elif op == Op.ReturnValue:
            self._raise(function, self._of(words[0]))
        elif op in WITH_RESULT and op != Op.Variable:
            self._raise(words[1], self._result(op, words))

    def _result(self, op: int, words: tuple[int, ...]) -> _Value:
        constants = self._module.constants
        if op in CHAINS and words[3:]:
            self._roots[words[1]] = self._roots.get(words[2], words[2])
            if any(map(self.level_of, words[3:])):
                return (_Component(_MAY_DIFFER),)
            return (self._component(words[2], constants[words[3]][1] if words[3] in constants else None),)
        if op == Op.CompositeExtract:
            return (self._component(words[2], words[3]),)
        if op in _COPYING:
            return self._of(words[2])
        if op in (Op.VectorShuffle, Op.CompositeConstruct) and self._count(words[1]) > 1:
            operands = words[2:4] if op == Op.VectorShuffle else words[2:]
            parts = [self._component(each, at) for each in operands for at in range(self._count(each))]
            return tuple(parts[at % len(parts)] for at in words[4:]) if op == Op.VectorShuffle else tuple(parts)
        if op in ATOMICS:
            return (_Component(_MAY_DIFFER),)
        if op in SUBGROUP_OPS:
            is_scan = SIGNATURES[op].startswith("c#", 2) and words[3] != _REDUCE
            is_shuffle = Op.GroupNonUniformShuffle <= op <= Op.GroupNonUniformShuffleDown
            return (_Component(_MAY_DIFFER),) if is_scan or (is_shuffle and self.level_of(words[4])) else _UNIFORM
        operands = tuple(words[at] for at in value_positions(op, len(words)))
        count = self._count(words[1])
        if any(self._count(each) not in (1, count) for each in operands):  # not component by component
            return (_joined((part for each in operands for part in self._of(each)), _MAY_DIFFER),)
        return tuple(self._computed(op, operands, at) for at in range(count))

    def _computed(self, op: int, operands: tuple[int, ...], at: int) -> _Component:
        parts = [self._component(each, at) for each in operands]
        known = self._module.constants.get(operands[-1], (None, None))[1] if operands else None
        known = known[at] if isinstance(known, tuple) and at < len(known) else known
        if isinstance(known, int) and op in _DIVIDING | _SHIFTING and parts[0].run:
            divisor = 1 << known % 64 if op in _SHIFTING else known
            if divisor % parts[0].run == 0:
                return _Component()
        is_one_varying = sum(each.level != _SAME for each in parts) == 1
        return _joined(parts, _DIFFERS if op in _KEEPING_APART and is_one_varying else _MAY_DIFFER)
