"""Arrays of bindings that are indexed differently from invocation to invocation, without saying so.

AMD's GPUs then take one invocation's binding for a whole subgroup, where NVIDIA's and the CPU drivers hide the fault.
"""

from collections.abc import Iterator

from vkcompute.check._portability._flow.control import Flow
from vkcompute.check._portability._flow.graph import Graph, Node
from vkcompute.check._portability._flow.lanes import Linear, varying_part
from vkcompute.check._portability._flow.values import Values, settled
from vkcompute.check._portability._report import Finding
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Decoration, Op
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.signatures import DERIVING

_REMEDY = (
    "wrap the index in nonuniformEXT() (NonUniformResourceIndex in HLSL and Slang) where it is used, "
    "or give all of a group the same index"
)
_TO_A_HANDLE = DERIVING | {Op.Load, Op.Image, Op.SampledImage}


def unmarked_indices(shader: Shader, flow: Flow | None = None) -> Iterator[Finding]:
    """A failure where an index is plain arithmetic on an id, and a warning where data or a branch may even it out."""
    module = module_of(shader)
    flow = flow or Flow(Graph(module))
    marked = _marked(module) if flow.graph.indexings else set()
    chains = [chain for chain in flow.graph.indexings if marked.isdisjoint(chain.detail[1:4:2])]
    if not chains:
        return
    values, told = settled(flow, chains), set()
    for chain in chains:
        index = varying_part(values.of(chain)) if chain.block in values.flow.number else None
        if not index or (tests := _singling_out(chain, values)) - {Op.INotEqual}:
            continue
        is_sure = not tests and (isinstance(index, Linear) or (index.is_sure and not index.is_divided))
        assert chain.place
        cause = (
            f"the index of {module.names.get(chain.place.variable) or 'an array of bindings'} "
            f"{'differs' if is_sure else 'may differ'} between the invocations of a group, and is not marked as "
            f"nonuniform: it depends on {index.origin}. Vulkan leaves that undefined, and AMD's compiler takes one "
            "binding for a whole subgroup"
        )
        finding = Finding("failure" if is_sure else "warning", "nonuniform", shader.name, cause, _REMEDY)._at(
            chain.line
        )
        if finding not in told:  # a function's code is there once for each call
            told.add(finding)
            yield finding


def _singling_out(chain: Node, values: Values) -> set[int]:
    """The tests on the way to an instruction that let through only the invocations with one value of something."""
    flow, found = values.flow, set()
    for branch, target in flow.conditions(chain.block):
        test = flow.condition_of(branch)
        if not values.divergence(branch) or target is not branch.targets[test.op == Op.INotEqual]:
            continue
        is_equality = test.op in (Op.IEqual, Op.INotEqual)
        if test.op == Op.GroupNonUniformElect or (is_equality and not all(map(varying_part, values.operands_of(test)))):
            found.add(test.op)
    return found


def _marked(module: Module) -> set[int]:
    """What is decorated as NonUniform, and the pointers that such a pointer, texture or sampler was made from."""
    marked = {id_ for id_, decorations in module.decorations.items() if Decoration.NonUniform in decorations}
    for op, words in reversed(module.instructions):
        if op in _TO_A_HANDLE and words[1] in marked:
            marked.update(words[2:4] if op == Op.SampledImage else words[2:3])
    return marked
