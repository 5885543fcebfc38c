"""The serial shape, in which the kernel only has a group's first invocation call a function that runs them all."""

import math
import re
from string import Template

from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.translate.dialect import OPENCL
from vkcompute.toolchain.translate.function import Context, FunctionWriter, definition, indented
from vkcompute.toolchain.translate.memory import Named
from vkcompute.toolchain.translate.pocl.dialects import ID_FORMS
from vkcompute.toolchain.translate.pocl.resumable import ResumableWriter, Saved
from vkcompute.toolchain.translate.variables import Variables

_READ_IDS = f"const uint ids[] = {{{', '.join(OPENCL.forms[form] for form in ID_FORMS)}}};"
_MOST_COPIES = 24  # of the shader's code, each for resuming at one pause: they take time to compile

# Every invocation runs to its next pause before any goes on, which is all that a barrier asks.
_START = Template("""\
Saved memory, *saved = &memory;
uint pauses[$invocations];  // where each invocation waits; 0 once it has returned
uint in_any = 0, in_all = ~0u;  // the bits that are set in any of those, and in all
#define EACH_INVOCATION \\
    for (uint z = 0; z < $z; z++) for (uint y = 0; y < $y; y++) \\
        for (uint x = 0, me = (z * $y + y) * $x; x < $x; x++, me++)
#define RESUME(pause) { \\
    const uint ids[] = {x, y, z, group[3], group[4], group[5], group[6], group[7], group[8]}; \\
    uint paused = 0; \\
    $entry($arguments, pause, &paused, saved, me); \\
    pauses[me] = paused, in_any |= paused, in_all &= paused; \\
}
EACH_INVOCATION { ${initializers}RESUME(0) }""")

# All normally wait at the same pause. Its loop has that pause as a constant, so the compiler keeps only the code that
# follows it. The last loop serves any other state. With it, an invocation that has returned holds no other up.
_GO_ON = Template("""\
while (in_any) {
    const uint common = in_any == in_all ? in_any : 0;
    in_any = 0, in_all = ~0u;
    switch (common) {
$cases
    default: EACH_INVOCATION { if (pauses[me]) RESUME(pauses[me]) else in_all = 0; }
    }
}""")


def write_serial(context: Context, variables: Variables) -> tuple[list[str], list[str]]:
    """The functions that precede the kernel, and the kernel's body."""
    module, unit = context.module, context.unit
    saved = Saved(unit, math.prod(module.group_size))
    functions, pause_count = _resumable_functions(context, saved)
    places = [variable.in_kernel for variable in context.variables.values()]
    shared = [place for place in places if isinstance(place, Named) and place.space == "shared"]
    pointers = [f"__local {unit.type(place.type)} *restrict {place.text}" for place in shared]
    parameters = [*variables.parameters, *pointers, "const uint *restrict group"]
    body = [*variables.setup, *_run_group(context, saved, pause_count)]
    functions.append(definition("__attribute__((noinline)) void run_group", parameters, body))

    names = re.findall(r"(\w+)(?:,|$)", ", ".join(variables.parameters))
    arguments = [*names, *(f"&{place.text}" for place in shared), "ids"]
    kernel = [f"__local {unit.type(place.type)} {place.text};" for place in shared]
    kernel += [
        "if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0) {",
        *indented([_READ_IDS, f"run_group({', '.join(arguments)});"]),
        "}",
    ]
    return [saved.declaration(), *functions], kernel


def _resumable_functions(context: Context, saved: Saved) -> tuple[list[str], int]:
    """The definitions of all the shader's functions, and the number of its pauses."""
    definitions: list[str] = []
    pause_counts: dict[int, int] = {}
    for id_, facts in context.facts.items():
        function = context.module.functions[id_]
        if facts.has_barrier or function is context.module.entry:
            writer = ResumableWriter(context, function, saved, pause_counts)
            definitions.append(writer.definition())
            pause_counts[id_] = writer.pause_count
        else:
            definitions.append(FunctionWriter(context, function, is_kernel=False).definition())
    return definitions, pause_counts[context.module.entry.id]


def _run_group(context: Context, saved: Saved, pause_count: int) -> list[str]:
    module = context.module
    own_copies, initializers = {}, ""  # of the private variables that are global
    for id_, variable in context.variables.items():
        if module.variables[id_].storage == Storage.Private:
            ((_, name, _),) = variable.passing
            if pause_count:
                copy = saved.add(variable.in_kernel.type, name).text
            else:  # each invocation runs to its end before the next starts
                copy = name
                initializers += f"{context.unit.type(variable.in_kernel.type)} {name}; "
            own_copies[name] = f"&{copy}"
            if initializer := module.variables[id_].initializer:
                initializers += f"{copy} = {context.unit.constant(*module.constants[initializer]).bare}; "
    x, y, z = module.group_size
    start = _START.substitute(
        x=x,
        y=y,
        z=z,
        invocations=x * y * z,
        entry=context.names[module.entry.id],
        arguments=", ".join(own_copies.get(name, name) for _, name, _ in context.passing(module.entry.id)),
        initializers=initializers,
    ).splitlines()
    if not pause_count:
        return start
    copied = range(1, pause_count + 1) if pause_count <= _MOST_COPIES else ()
    cases = "\n".join(f"    case {pause}: EACH_INVOCATION RESUME({pause}) break;" for pause in copied)
    return start + _GO_ON.substitute(cases=cases).splitlines()
