"""Removing the values, variables, functions, constants and types that have no bearing on a module's results."""

from collections import defaultdict
from collections.abc import Sequence

from vkcompute.toolchain.binary import encode_string
from vkcompute.toolchain.ids import ABOUT_AN_ID, is_known, operands_of, result_of, type_operand_positions
from vkcompute.toolchain.interface import Interface
from vkcompute.toolchain.module import CONSTANTS, TYPES, Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, Op, Storage
from vkcompute.toolchain.signatures import ATOMICS, CHAINS, Glsl

_OWN_MEMORY = (Storage.Function, Storage.Private)
_LITERAL_CONSTANTS = (Op.Constant, Op.SpecConstant)


def without_unused(module: Module, interface: Interface) -> bytes:
    """Bindings, push constants and specialization constants stay, whether or not they are used."""
    graph = _Graph(module)
    kept = graph.needed_by(_roots(module, interface))
    code = []
    for (op, words), owner in zip(module.instructions, graph.owners, strict=True):
        if op == Op.EntryPoint:
            listed = 2 + len(encode_string(module.entry_name))
            words = (*words[:listed], *(id_ for id_ in words[listed:] if id_ in kept))
        if kept.issuperset(owner):
            code.append((op, words))
    return module.encode(code)


def _roots(module: Module, interface: Interface) -> list[int]:
    roots = [module.entry.id, *interface.slot_of, *module.strings, *module.imports]
    roots += interface.push_constants.variables if interface.push_constants else ()
    roots += [id_ for op, words in module.instructions if op == Op.ExecutionModeId for id_ in words[2:]]
    for id_ in module.constants:
        if Decoration.SpecId in module.decorations[id_] or module.builtin(id_) == BuiltIn.WorkgroupSize:
            roots.append(id_)
    return roots


class _Graph:
    """`owners` has, for each instruction, the ids that must all be needed for it to stay."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._uses: defaultdict[int, list[tuple[int, Sequence[int]]]] = defaultdict(list)  # a function, and operands
        # For a pointer into an invocation's own variable, that variable: a store matters only if something reads it.
        self._variable_of = {id_: id_ for id_, each in module.variables.items() if each.storage in _OWN_MEMORY}
        self.owners: list[tuple[int, ...]] = []
        function = 0
        for op, words in module.instructions:
            function = words[1] if op == Op.Function else function
            owner, uses = self._in_function(function, op, words) if function else self._declaration(op, words)
            self._uses[owner].append((function, uses))
            self.owners.append(tuple(id_ for id_ in (function, owner) if id_))
            function = 0 if op == Op.FunctionEnd else function

    def _declaration(self, op: int, words: tuple[int, ...]) -> tuple[int, Sequence[int]]:
        """The id that an instruction belongs to, or 0, and the ids that it needs."""
        if op in TYPES:
            return words[0], [words[at] for at in type_operand_positions(op, len(words))]
        if op in ABOUT_AN_ID:
            return words[0], words[2:] if op == Op.DecorateId else ()
        if op == Op.Variable:
            return words[1], (words[0], *words[3:])
        if op == Op.SpecConstantOp:
            return words[1], (words[0], *operands_of(self._module, words[2], (*words[:2], *words[3:])))
        if op in CONSTANTS:
            return words[1], words[:1] if op in _LITERAL_CONSTANTS else words
        return 0, ()

    def _in_function(self, function: int, op: int, words: tuple[int, ...]) -> tuple[int, Sequence[int]]:
        if op in (Op.Function, Op.FunctionParameter):
            return function, (*words[:2], *words[3:])
        id_, operands = result_of(self._module, op, words), operands_of(self._module, op, words)
        if op == Op.Variable:
            self._variable_of[id_] = id_
        elif op in CHAINS and words[2] in self._variable_of:
            self._variable_of[id_] = self._variable_of[words[2]]
        elif op == Op.Store:
            return self._variable_of.get(words[0], function), operands
        if not id_:
            return function, operands
        return function if self._has_effect(op, words) else id_, (*words[:2], *operands)

    def _has_effect(self, op: int, words: tuple[int, ...]) -> bool:
        if op == Op.ExtInst:
            return self._module.imports[words[2]] != "GLSL.std.450" or words[3] in (Glsl.Modf, Glsl.Frexp)
        return op == Op.FunctionCall or op in ATOMICS or not is_known(op)

    def needed_by(self, roots: list[int]) -> set[int]:
        needed: set[int] = set()
        waiting = list(roots)
        while waiting:
            if (id_ := waiting.pop()) not in needed:
                needed.add(id_)
                for function, uses in self._uses.pop(id_, ()):
                    if not function or function in needed:
                        waiting += uses
                    else:  # a store to a global variable, in a function that may never be called
                        self._uses[function].append((function, uses))
        return needed
