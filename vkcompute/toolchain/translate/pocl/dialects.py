"""The dialects for PoCL, and which shape a shader takes in them."""

from dataclasses import replace

from vkcompute.toolchain.translate import tree
from vkcompute.toolchain.translate.dialect import OPENCL, Dialect
from vkcompute.toolchain.translate.pocl.resumable import Pauses
from vkcompute.toolchain.translate.pocl.serial import serialize
from vkcompute.toolchain.translate.values import BOOL, Value

_ALWAYS_TRUE = Value(BOOL, "(get_local_id(0) + get_local_id(1) + get_local_id(2) < 1 << 20)")


def _guard_or_serialize(program: tree.Program) -> None:
    """The direct shape, unless that would show PoCL a barrier that it may skip."""
    inlined = [function for function in program.functions if function.head.startswith("INLINE")]
    bodies, pauses = [*(function.body for function in inlined), program.body], Pauses(program.functions)
    waiting = [function.body for function in program.functions if pauses.of_function[function.name]]
    if all(_passes_each_barrier_once(body, pauses) for body in [*waiting, program.body]):
        for body in bodies:
            _guard(body)
    else:
        serialize(program)


def _passes_each_barrier_once(body: list[tree.Statement], pauses: Pauses) -> bool:
    """Whether a function's barriers lie outside all its branches and loops, and before all its returns."""
    outermost, may_have_returned = set(body), False
    for statement in tree.walk(body):
        may_have_returned |= isinstance(statement, tree.Return)
        if pauses.at(statement) and (may_have_returned or statement not in outermost):
            return False
    return True


def _guard(body: list[tree.Statement]) -> None:
    """Put each outermost construct under a test that depends on the invocation."""
    for index, statement in enumerate(body):
        if isinstance(statement, tree.Construct):
            body[index] = tree.If(_ALWAYS_TRUE, [statement])
        else:
            for inner in statement.bodies():
                _guard(inner)


_CLOCKS = dict.fromkeys(("subgroup_clock", "device_clock"), "(u64)__builtin_readcyclecounter()")
_ON_POCL = replace(OPENCL, keeps_denormals=True, forms={**OPENCL.forms, **_CLOCKS})
OPENCL_POCL = replace(_ON_POCL, name="OpenCL C for PoCL", passes=(_guard_or_serialize,))
# Every shader is serial in this one, which therefore suits any version.
OPENCL_POCL6 = replace(_ON_POCL, name="OpenCL C for any PoCL", passes=(serialize,))


def pocl_dialect(driver_version: str) -> Dialect:
    """The dialect for a device of PoCL on the CPU."""
    return OPENCL_POCL if driver_version.startswith("3.") else OPENCL_POCL6
