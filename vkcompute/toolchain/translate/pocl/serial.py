"""The serial shape, in which the kernel only has a group's first invocation call a function that runs them all."""

import math
from dataclasses import replace
from string import Template

from vkcompute.toolchain.translate import tree, values
from vkcompute.toolchain.translate.dialect import OPENCL
from vkcompute.toolchain.translate.pocl.resumable import Pauses, Saved, make_resumable
from vkcompute.toolchain.translate.values import ADDRESS, BOOL, UINT, VOID, Value, Variable

# What an invocation may ask about its place, in the order of the array that stands in for the built-in functions.
_QUERIES = [OPENCL.forms[f"{form}_{axis}"] for form in ("local_id", "group_id", "group_count") for axis in "xyz"]
_ANSWERS = {query: Value(UINT, f"ids[{index}]") for index, query in enumerate(_QUERIES)}
_IDS = tree.Declare("const uint *", "ids", ADDRESS)
_IS_FIRST = Value(BOOL, "(get_local_id(0) + get_local_id(1) + get_local_id(2) == 0)")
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
    run_invocation($arguments, pause, &paused, saved, me); \\
    pauses[me] = paused, in_any |= paused, in_all &= paused; \\
}
EACH_INVOCATION RESUME(0)""")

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


def serialize(program: tree.Program) -> None:
    """Make the kernel's body the function `run_invocation`, and have `run_group` call that for each invocation."""
    shared = [each for each in program.body if isinstance(each, tree.Declare) and each.is_shared]
    pointers = [tree.Declare(f"{each.c_type} *", each.name, ADDRESS) for each in shared]
    body = [statement for statement in program.body if statement not in shared and statement not in program.setup]
    if shared:
        pointees = {each.name: values.pointee(each.type, Variable(ADDRESS, each.name)) for each in shared}
        for statement in tree.walk(body):
            statement.substitute(pointees)
    main = tree.Function("INLINE void", "run_invocation", VOID, [*program.resources, *pointers], body)
    program.functions.append(main)
    for function in program.functions:
        _pass_ids(function)
    arguments = ", ".join(parameter.name for parameter in main.parameters)

    pauses, saved = Pauses(program.functions), Saved(program.unit, math.prod(program.group_size))
    for function in program.functions:
        if pauses.of_function[function.name] or function is main:
            make_resumable(function, pauses, saved, program.unit)
    program.types.append(saved.declaration())

    bound = [parameter for group in program.parameters for parameter in group]
    restricted = [replace(pointer, c_type=f"{pointer.c_type}restrict") for pointer in pointers]
    parameters = [*bound, *restricted, tree.Declare("const uint *restrict", "group", ADDRESS)]
    body = [*program.setup, *_scheduler(program.group_size, arguments, pauses.of_function[main.name])]
    program.functions.append(tree.Function("__attribute__((noinline)) void", "run_group", VOID, parameters, body))

    given = [*(each.variable for each in bound), *(values.address_of(each.variable) for each in shared), _IDS.variable]
    read_ids = tree.Verbatim(f"const uint ids[] = {{{', '.join(_QUERIES)}}};")
    program.body = [*shared, tree.If(_IS_FIRST, [read_ids, tree.Call("run_group", values.listed(given))])]


def _pass_ids(function: tree.Function) -> None:
    """Have a function read its built-ins from the array `ids`, and pass that on to its callees."""
    function.parameters.append(_IDS)
    for statement in tree.walk(function.body):
        if isinstance(statement, tree.Call):
            statement.arguments = values.listed([*statement.arguments.operands, _IDS.variable])
        elif isinstance(statement, tree.Declare):
            statement.substitute(_ANSWERS)


def _scheduler(group_size: tuple[int, int, int], arguments: str, pause_count: int) -> list[tree.Statement]:
    x, y, z = group_size
    start = tree.Verbatim(_START.substitute(x=x, y=y, z=z, invocations=x * y * z, arguments=arguments))
    copied = range(1, pause_count + 1) if pause_count <= _MOST_COPIES else ()
    cases = "\n".join(f"    case {pause}: EACH_INVOCATION RESUME({pause}) break;" for pause in copied)
    return [start, tree.Verbatim(_GO_ON.substitute(cases=cases))] if pause_count else [start]
