"""The faults that show in a shader's code, whatever it is launched with."""

from collections.abc import Iterator

from vkcompute.check._portability._barriers import divergent_barriers
from vkcompute.check._portability._flow.control import Flow
from vkcompute.check._portability._flow.graph import MOST_INSTRUCTIONS, Graph, inlined_size
from vkcompute.check._portability._report import Finding
from vkcompute.check._portability._uniformity import unmarked_indices
from vkcompute.check._portability._waiting import waiting_loops
from vkcompute.toolchain.shader import Shader, module_of


def findings(shader: Shader) -> Iterator[Finding]:
    """Divergent barriers, waiting on other groups and unmarked indices. Specialization constants count as final."""
    module = module_of(shader)
    if (size := inlined_size(module)) > MOST_INSTRUCTIONS:
        cause = (
            f"its barriers, loops and indices of bindings were not analysed: with its calls inlined it has {size:,} "
            f"instructions, and the most is {MOST_INSTRUCTIONS:,}"
        )
        yield Finding(
            "warning", "untested", shader.name, cause, "call large functions from a loop, and in fewer places"
        )
        return
    flow = Flow(Graph(module))
    yield from divergent_barriers(flow, shader.name)
    yield from waiting_loops(flow, shader.name)
    yield from unmarked_indices(shader, flow)
