"""The dialects for PoCL, and which shape a shader takes in them."""

from collections.abc import Mapping
from dataclasses import replace

from vkcompute.toolchain import blocks
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.translate.analysis import Facts, waits_for_group
from vkcompute.toolchain.translate.dialect import OPENCL, Dialect

# What an invocation may ask about its place, in the order of the array `ids` that stands in for the built-in functions.
ID_FORMS = [f"{form}_{axis}" for form in ("local_id", "group_id", "group_count") for axis in "xyz"]
_FORMS_WITH_IDS = {**OPENCL.forms, **{form: f"ids[{index}]" for index, form in enumerate(ID_FORMS)}}

OPENCL_POCL = replace(
    OPENCL, name="OpenCL C for PoCL", guard="get_local_id(0) + get_local_id(1) + get_local_id(2) < 1 << 20"
)
# Every shader is serial in this one, which therefore suits any version.
OPENCL_POCL6 = replace(OPENCL, name="OpenCL C for any PoCL", forms=_FORMS_WITH_IDS, is_serial=True)


def pocl_dialect(driver_version: str) -> Dialect:
    """The dialect for a device of PoCL on the CPU."""
    return OPENCL_POCL if driver_version.startswith("3.") else OPENCL_POCL6


def choose(dialect: Dialect, module: Module, functions: Mapping[int, Facts]) -> Dialect:
    """The dialect in which to write a shader: the given one, unless that would show PoCL a barrier that it may skip."""
    if dialect is not OPENCL_POCL or all(_passes_each_barrier_once(module, functions, f) for f in functions.values()):
        return dialect
    return OPENCL_POCL6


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
