"""A whole module as one file of C."""

import math
from dataclasses import dataclass

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.reflection import Interface
from vkcompute.toolchain.translate.analysis import analyse, find_tables
from vkcompute.toolchain.translate.dialect import Dialect
from vkcompute.toolchain.translate.function import Context, FunctionWriter, definition
from vkcompute.toolchain.translate.pocl import dialects
from vkcompute.toolchain.translate.pocl.serial import write_serial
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


def write_kernel(module: Module, interface: Interface, name: str, dialect: Dialect, distinct: bool) -> Translation:
    facts = analyse(module)
    whole = facts[module.entry.id]
    dialect = dialects.choose(dialect, module, facts)
    unit = Unit(dialect)
    entry = f"{stem(name.removesuffix('.comp').removesuffix('.spv'), 'shader')}_kernel"
    tables = find_tables(module, facts)
    variables = Variables(unit, module, interface, distinct)
    used = [module.variables[id_] for id_ in sorted(whole.variables - tables.keys())]
    declared = {variable.id: variables.declare(variable) for variable in used if variable.storage != Storage.Input}
    named = [*facts, *(variable.id for variable in used if variable.storage == Storage.Input)]
    names = {id_: unit.names.add(module.names.get(id_, ""), "function" if id_ in facts else "input") for id_ in named}
    context = Context(unit, module, facts, names, declared, tables)

    functions, body = write_serial(context, variables) if dialect.is_serial else _write_direct(context, variables)
    x, y, z = module.group_size
    head = dialect.kernel.format(x=x, y=y, z=z, invocations=math.prod(module.group_size))
    parameters = ",".join(f"\n    {parameter}" for parameter in variables.parameters)
    kernel = definition(f"{head}\n{entry}", [parameters], body)
    title = f"// {dialect.name}, translated from SPIR-V by vkcompute. Launch it in groups of {module.group_size}.\n\n"
    source = title + unit.text([variables.push_type, *functions, kernel])
    return Translation(source, entry, variables.measured, variables.push_bytes)


def _write_direct(context: Context, variables: Variables) -> tuple[list[str], list[str]]:
    """The functions and the kernel's body, where the shader's entry point is the kernel."""
    helpers = [context.module.functions[id_] for id_ in context.facts if id_ != context.module.entry.id]
    functions = [FunctionWriter(context, function, is_kernel=False).definition() for function in helpers]
    return functions, variables.prologue + FunctionWriter(context, context.module.entry, is_kernel=True).body()
