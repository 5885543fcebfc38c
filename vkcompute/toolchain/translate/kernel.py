"""A whole module as one file of C."""

from dataclasses import dataclass

from vkcompute.toolchain.opcodes import Decoration, Storage
from vkcompute.toolchain.shader import Shader
from vkcompute.toolchain.translate.analysis import analyse, find_tables
from vkcompute.toolchain.translate.dialect import Dialect
from vkcompute.toolchain.translate.function import Context, FunctionWriter
from vkcompute.toolchain.translate.memory import Bytes
from vkcompute.toolchain.translate.printer import Row, print_program
from vkcompute.toolchain.translate.tree import Program
from vkcompute.toolchain.translate.unit import Unit
from vkcompute.toolchain.translate.values import stem
from vkcompute.toolchain.translate.variables import Variables


@dataclass(frozen=True)
class Translation:
    """C source, and how to call its kernel.

    The parameters are, in order: for each slot a pointer (in OpenCL a buffer and a 64-bit offset in bytes), aligned to
    16 bytes; the 64-bit size in bytes of each `measured` slot; and the push constants, padded to `push_bytes`.
    """

    source: str
    entry: str
    measured: tuple[int, ...]
    push_bytes: int
    parameters: tuple[str, ...] = ()  # their names


def write_kernel(shader: Shader, dialect: Dialect, distinct: bool) -> tuple[Translation, list[Row]]:
    module, unit = shader._module, Unit(dialect)
    entry = f"{stem(shader.name.removesuffix('.comp').removesuffix('.spv'), 'shader')}_kernel"
    program = Program(unit, module.group_size, entry)
    facts = analyse(module, dialect.exact_lines)
    tables = find_tables(module, facts)
    variables = Variables(program, module, shader._interface, distinct)
    used = [module.variables[id_] for id_ in sorted(facts[module.entry.id].variables - tables.keys())]
    declared = {variable.id: variables.declare(variable) for variable in used if variable.storage != Storage.Input}
    named = [*facts, *(variable.id for variable in used if variable.storage == Storage.Input)]
    names = {id_: unit.names.add(module.names.get(id_, ""), "function" if id_ in facts else "input") for id_ in named}
    precise = {id_ for id_, decorations in module.decorations.items() if Decoration.NoContraction in decorations}
    context = Context(unit, module, facts, names, declared, tables, precise)

    *program.functions, main = (FunctionWriter(context, module.functions[id_]).write() for id_ in facts)
    program.body += main.body
    passed = context.globals_of(module.entry.id)
    program.resources = [parameter for parameter in passed if isinstance(passed[parameter].in_kernel, Bytes)]
    for run_pass in dialect.passes:
        run_pass(program)
    rows = print_program(program)
    source = "".join(f"{row.text}\n" for row in rows)
    parameters = tuple(parameter.name for group in program.parameters for parameter in group)
    return Translation(source, entry, variables.measured, variables.push_bytes, parameters), rows
