"""Barriers under a condition that may differ within a group."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.check._portability._flow.control import Flow
from vkcompute.check._portability._flow.graph import Block, Node
from vkcompute.check._portability._flow.lanes import is_sure
from vkcompute.check._portability._flow.values import Values, settled
from vkcompute.check._portability._report import Finding, Severity, listed
from vkcompute.runtime import profiles
from vkcompute.toolchain.opcodes import Op, Scope, Storage

_SUBGROUP_SIZES = (32, 64, 16, 8, 4)  # that GPUs have, the commonest first
_MOST_NAMES = 3
_IN_BRANCH = (
    "let every invocation reach the barrier: keep the condition in a bool, and put only the loads and stores under it, "
    "with no return before the last barrier"
)
_IN_LOOP = (
    "give all of a group the same trips: loop over the start of each tile, or up to a bound that is rounded up to the "
    "group's size, and put only the loads and stores under the invocation's own condition"
)


class _Split(NamedTuple):
    """How a group may part before a barrier."""

    severity: Severity
    cause: str
    remedy: str


def divergent_barriers(flow: Flow, name: str) -> Iterator[Finding]:
    """A failure where the condition is plain arithmetic on an id, and a warning where data may even it out."""
    barriers = [each for each in flow.graph.barriers if each.operands[0].detail == Scope.Workgroup]
    if not barriers or math.prod(flow.graph.module.group_size) == 1:
        return
    values = settled(flow, barriers, _SUBGROUP_SIZES[0])
    by_size = dict.fromkeys(_SUBGROUP_SIZES, values)
    if values.concern_subgroups:
        by_size |= {size: settled(flow, barriers, size) for size in _SUBGROUP_SIZES[1:]}
    told = set()
    for barrier in barriers:
        splits = {size: split for size, each in by_size.items() if (split := _split_before(barrier, each))}
        if not splits:
            continue
        split = min(splits.values(), key=lambda each: each.severity != "failure")
        sizes = {size for size in splits if splits[size].severity == split.severity}
        cause = split.cause
        if len(sizes) < len(_SUBGROUP_SIZES):
            cause = f"with subgroups of {listed(sorted(sizes), 'or')}, {cause}"
        concerned = tuple(each.name for each in profiles.profiles().values() if sizes & set(each.subgroup_sizes))
        finding = Finding(split.severity, "barrier", name, cause, split.remedy, profiles=concerned)._at(barrier.line)
        if finding not in told:  # a function's barrier is there once for each call
            told.add(finding)
            yield finding


def _split_before(barrier: Node, values: Values) -> _Split | None:
    flow = values.flow
    if barrier.block not in flow.number:
        return None
    branches = [branch for branch, _ in flow.conditions(barrier.block)]
    diverging = [(branch, condition) for branch in branches if (condition := values.divergence(branch))]
    if not diverging:
        return None
    branch, condition = max(diverging, key=lambda pair: (is_sure(pair[1]), -flow.number[pair[0]]))
    loops = (body for body in flow.loops.values() if barrier.block in body and branch in body)
    is_trip_count = any(not body.issuperset(flow.targets[branch]) for body in loops)
    assert branch.branch
    line, where = branch.branch.line, ""
    if line:
        is_near = barrier.line and barrier.line.file == line.file
        where = f" at line {line.number}" if is_near else f" at {line.file}:{line.number}"
    subject = f"the condition{where} that ends its loop" if is_trip_count else f"the condition{where} that leads to it"
    reach = "do not all reach" if is_sure(condition) else "may not all reach"
    cause = (
        f"the invocations of a group {reach} this barrier{' equally often' * is_trip_count}: {subject} depends on "
        f"{', and on '.join([condition.origin, *_parameters(flow, branch)])}. Vulkan leaves that undefined, and a GPU "
        "may hang or let the others through early"
    )
    return _Split("failure" if is_sure(condition) else "warning", cause, _IN_LOOP if is_trip_count else _IN_BRANCH)


def _parameters(flow: Flow, branch: Block) -> list[str]:
    """The push constants and uniforms that a condition is computed from, as one phrase if there are any."""
    nodes, names = [flow.condition_of(branch)], []
    seen = set(nodes)
    for node in nodes:  # which grows
        if not node.place:
            deciding = map(flow.condition_of, flow.joins[node.block]) if node.op == Op.Phi else ()
            new = [each for each in dict.fromkeys((*deciding, *flow.operands(node))) if each not in seen]
            seen.update(new)
            nodes += new
        elif node.place.storage in (Storage.PushConstant, Storage.Uniform):
            names.append(flow.graph.name_of(node.place))
    names = [name for name in dict.fromkeys(names) if name != "memory"]
    return [listed(names[:_MOST_NAMES])] if names else []
