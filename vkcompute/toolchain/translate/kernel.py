"""A whole module as one file of C."""

import math
import re
from dataclasses import dataclass

from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.reflection import Interface
from vkcompute.toolchain.translate.analysis import analyse, find_tables
from vkcompute.toolchain.translate.dialect import Dialect
from vkcompute.toolchain.translate.function import Context, FunctionWriter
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
    if not whole.has_barrier and all(module.variables[id_].storage != Storage.Workgroup for id_ in whole.variables):
        dialect = dialect.apart or dialect
    unit = Unit(dialect)
    entry = f"{stem(name.removesuffix('.comp').removesuffix('.spv'), 'shader')}_kernel"
    tables = find_tables(module, facts)
    variables = Variables(unit, module, interface, distinct)
    used = [module.variables[id_] for id_ in sorted(whole.variables - tables.keys())]
    declared = {variable.id: variables.declare(variable) for variable in used if variable.storage != Storage.Input}
    named = [*facts, *(variable.id for variable in used if variable.storage == Storage.Input)]
    names = {id_: unit.names.add(module.names.get(id_, ""), "function" if id_ in facts else "input") for id_ in named}
    context = Context(unit, module, facts, names, declared, tables)

    functions = [variables.push_type]
    for id_ in facts:
        function = module.functions[id_]
        writer = FunctionWriter(context, function)
        if function is module.entry:
            x, y, z = module.group_size
            head = dialect.kernel.format(x=x, y=y, z=z, invocations=math.prod(module.group_size))
            body = variables.prologue + writer.body()
            if dialect.ids:
                parameters = ", ".join([*variables.parameters, "const uint *ids"])
                functions.append(_function(f"__attribute__((noinline)) void invoke({parameters})", body))
                arguments = ", ".join(re.findall(r"(\w+)(?:,|$)", parameters))
                body = [f"const uint ids[] = {{{', '.join(dialect.ids)}}};", f"invoke({arguments});"]
            parameters = ",".join(f"\n    {parameter}" for parameter in variables.parameters)
            functions.append(_function(f"{head}\n{entry}({parameters or 'void'})", body))
        else:
            parameters = ", ".join([*writer.parameters, *(declaration for declaration, _, _ in context.passing(id_))])
            head = f"INLINE {unit.type(function.result)} {names[id_]}({parameters or 'void'})"
            functions.append(_function(head, writer.body()))
    title = f"// {dialect.name}, translated from SPIR-V by vkcompute. Launch it in groups of {module.group_size}.\n\n"
    return Translation(title + unit.text(functions), entry, variables.measured, variables.push_bytes)


def _function(head: str, body: list[str]) -> str:
    return "\n".join([f"{head} {{", *(f"    {line}" for line in body), "}"])
