"""The dialects for PoCL, and which shape a shader takes in them."""

from collections.abc import Mapping
from dataclasses import replace

from vkcompute.toolchain import blocks
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.translate.analysis import Facts, waits_for_group
from vkcompute.toolchain.translate.dialect import OPENCL, Dialect

# What an invocation may ask about its place, in the order of the array `ids` that stands in for the built-in functions.
ID_FORMS = [f"{form}_{axis}" for form in ("local_id", "group_id", "group_count") for axis in "xyz"]
_FORMS_WITH_IDS = {**OPENCL.forms, **{form: f"ids[{index}]" for index, form in enumerate(ID_FORMS)}}

OPENCL_POCL = replace(
    OPENCL, name="OpenCL C for PoCL", guard="get_local_id(0) + get_local_id(1) + get_local_id(2) < 1 << 20"
)
OPENCL_POCL6 = replace(OPENCL, name="OpenCL C for PoCL 6", forms=_FORMS_WITH_IDS, shape="apart")
_SERIAL = replace(OPENCL, name=OPENCL_POCL.name, forms=_FORMS_WITH_IDS, shape="serial")


def choose(dialect: Dialect, module: Module, functions: Mapping[int, Facts]) -> Dialect:
    """The dialect in which to write a shader: the given one, unless that is PoCL's and cannot hold it."""
    if dialect is OPENCL_POCL:
        is_serial = not all(_passes_each_barrier_once(module, functions, facts) for facts in functions.values())
    elif dialect is OPENCL_POCL6:
        whole = functions[module.entry.id]
        is_serial = whole.has_barrier or any(module.variables[v].storage == Storage.Workgroup for v in whole.variables)
    else:
        return dialect
    return _SERIAL if is_serial else dialect


def _passes_each_barrier_once(module: Module, functions: Mapping[int, Facts], facts: Facts) -> bool:
    """Whether a function's barriers lie outside all its branches and loops, and before all its returns."""
    if not facts.has_barrier:
        return True
    with_barriers = {
        label
        for label in facts.order
        if any(waits_for_group(module, functions, instruction) for instruction in facts.blocks[label].code)
    }
    bits, dominators = blocks.dominators(facts.blocks)
    ends = [label for label in facts.order if not facts.blocks[label].targets]
    return with_barriers <= _outermost_blocks(facts) and all(
        dominators[end] & bits[label] for end in ends for label in with_barriers
    )


def _outermost_blocks(facts: Facts) -> set[int]:
    """The blocks whose code is in no branch or loop."""
    found, visited, label = set(), set(), facts.order[0]
    while label not in visited:
        visited.add(label)
        block = facts.blocks[label]
        if not block.merge or block.merge.op != Op.LoopMerge:
            found.add(label)
        if block.merge:
            label = block.merge.words[0]
        elif len(block.targets) == 1:
            label = block.targets[0]
    return found
