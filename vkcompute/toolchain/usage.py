"""What a module's code does with each of its global variables."""

from dataclasses import dataclass, field

from vkcompute.toolchain.module import Function, Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.signatures import ATOMICS, DERIVING
from vkcompute.toolchain.types import Pointer, Scalar, Type


@dataclass
class Usage:
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    measured: set[int] = field(default_factory=set)  # by .length()
    atomics: set[tuple[int, int, Scalar]] = field(default_factory=set)  # instruction, storage, type


def find_usage(module: Module) -> Usage:
    """Follow every pointer from the entry point back to the global variable that it points into."""
    usage = Usage()
    Origin = tuple[int, Type]  # the variable, and the type pointed at
    globals_ = {id_: (id_, variable.type) for id_, variable in module.variables.items()}
    visited = set()

    def visit(function: Function, arguments: tuple[Origin | None, ...]) -> None:
        if (function.id, arguments) in visited:
            return
        visited.add((function.id, arguments))
        origins = globals_ | {id_: a for (id_, _), a in zip(function.parameters, arguments, strict=True) if a}

        def note(where: set[int], pointer: int) -> None:
            if pointer in origins:
                where.add(origins[pointer][0])

        for op, words in function.body:
            if op == Op.Load:
                note(usage.read, words[2])
            elif op == Op.Store:
                note(usage.written, words[0])
            elif op in DERIVING:
                if words[2] in origins and isinstance(pointer := module.types[words[0]], Pointer):
                    origins[words[1]] = origins[words[2]][0], pointer.target
            elif op == Op.FunctionCall:
                visit(module.functions[words[2]], tuple(origins.get(word) for word in words[3:]))
            elif op == Op.CopyMemory:
                note(usage.written, words[0])
                note(usage.read, words[1])
            elif op == Op.ArrayLength:
                note(usage.measured, words[2])
            elif op == Op.ExtInst:  # modf and frexp return through a pointer
                note(usage.written, words[-1])
            elif op in ATOMICS:
                variable, type_ = origins[words[0 if op == Op.AtomicStore else 2]]
                if op != Op.AtomicStore:
                    usage.read.add(variable)
                if op != Op.AtomicLoad:
                    usage.written.add(variable)
                if isinstance(type_, Scalar):
                    usage.atomics.add((op, module.variables[variable].storage, type_))

    visit(module.entry, ())
    return usage
