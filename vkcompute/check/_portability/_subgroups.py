"""Signs, in the code alone, that a shader takes its subgroups to have some size."""

import math
from collections import defaultdict
from typing import NamedTuple

from vkcompute.base.integers import ceil_div
from vkcompute.toolchain.lines import Line, located
from vkcompute.toolchain.opcodes import BuiltIn, Op, Storage
from vkcompute.toolchain.shader import Shader, module_of
from vkcompute.toolchain.signatures import SUBGROUP_OPS, WITH_RESULT
from vkcompute.toolchain.types import ArrayType

REMEDY = (
    "take the size from gl_SubgroupSize, gl_NumSubgroups and gl_SubgroupID, which may be anything from 4 to 64, "
    "or exchange the values through shared memory"
)
SLOTS_REMEDY = (
    "give the array an element for each invocation of a group, and use the first gl_NumSubgroups; "
    "one for every 4 invocations is enough for the vendors' GPUs"
)
BALLOT_REMEDY = "use all four words, through subgroupBallotBitCount and its kin: AMD's subgroups can have 64 lanes"
_IDS = {BuiltIn.LocalInvocationId, BuiltIn.LocalInvocationIndex, BuiltIn.GlobalInvocationId}
_IDS |= {BuiltIn.SubgroupLocalInvocationId, BuiltIn.SubgroupId}
_TAKE_A_LANE = {Op.GroupNonUniformBroadcast, *range(Op.GroupNonUniformShuffle, Op.GroupNonUniformShuffleDown + 1)}
_PASS_ON = {Op.Load, Op.AccessChain, Op.Bitcast, Op.CompositeExtract, Op.CopyObject}
_SIZES: dict[int, dict[int, int]] = {  # for an operation on an invocation's number, the size that each constant implies
    **{op: {32: 32, 64: 64} for op in (Op.UDiv, Op.SDiv, Op.UMod, Op.SMod)},
    **{op: {5: 32, 6: 64} for op in (Op.ShiftRightLogical, Op.ShiftRightArithmetic)},
    Op.BitwiseAnd: {31: 32, 63: 64},
    Op.IEqual: {31: 32, 63: 64},
}


class Assumption(NamedTuple):
    size: int
    sign: str
    line: Line | None


def uses_subgroups(shader: Shader) -> bool:
    return any(feature.startswith("subgroup_") for feature in shader.features)


def waits_within_subgroups(shader: Shader) -> bool:
    module = module_of(shader)
    return any(op == Op.ControlBarrier and module.constants[words[0]][1] == 3 for op, words in module.instructions)


def first_operation(shader: Shader) -> Line | None:
    return next((line for (op, _), line in located(module_of(shader)) if op in SUBGROUP_OPS), None)


def assumption(shader: Shader) -> Assumption | None:
    """The first sign in a shader that uses subgroups and never asks for their size."""
    module = module_of(shader)
    builtins = {id_: module.builtin(id_) for id_ in module.variables}
    if not uses_subgroups(shader) or {BuiltIn.SubgroupSize, BuiltIn.NumSubgroups} & set(builtins.values()):
        return None
    ids = {id_ for id_, builtin in builtins.items() if builtin in _IDS}  # values and variables that hold one
    numbers = {id_: value for id_, (_, value) in module.constants.items() if type(value) is int}
    largest = defaultdict(int, numbers)  # the largest constant that each value or variable may hold
    for (op, words), line in located(module):
        if op == Op.Store or op in _PASS_ON:
            target, source = words[:2] if op == Op.Store else words[1:3]
            largest[target] = max(largest[target], largest[source])
            ids |= {target} if source in ids else set()
        elif op in _TAKE_A_LANE and (lane := largest[words[4]]) >= 4:
            return Assumption(
                1 << lane.bit_length(), f"exchanges values with a lane numbered or offset by {lane}", line
            )
        elif op in _SIZES and words[2] in ids and (size := _SIZES[op].get(numbers.get(words[3], 0))):
            return Assumption(size, f"counts invocations in runs of {size}", line)
    return None


def too_few_slots(shader: Shader) -> Assumption | None:
    """A shared array, indexed by gl_SubgroupID, that subgroups of 4 would overrun. Its size is the least that fits."""
    module, invocations = module_of(shader), math.prod(shader.group_size)
    ids = {id_ for id_ in module.variables if module.builtin(id_) == BuiltIn.SubgroupId}
    for (op, words), line in located(module):
        if op == Op.Store or op in _PASS_ON:
            target, source = words[:2] if op == Op.Store else words[1:3]
            ids = ids | {target} if source in ids else ids - {target}
        if op == Op.AccessChain and ids.intersection(words[3:4]) and (array := module.variables.get(words[2])):
            count = array.type.count if array.storage == Storage.Workgroup and isinstance(array.type, ArrayType) else 0
            if count and 4 * count < invocations:
                size = 1 << (ceil_div(invocations, count) - 1).bit_length()
                return Assumption(size, f"has shared memory for only {count} of a group's subgroups", line)
    return None


def narrow_ballot(shader: Shader) -> Assumption | None:
    """Ballots of which only the first word is ever used, in a shader that never asks for the subgroup's size."""
    module = module_of(shader)
    if any(module.builtin(id_) == BuiltIn.SubgroupSize for id_ in module.variables):
        return None
    local_variables = {w[1] for op, w in module.instructions if op == Op.Variable and w[2] == Storage.Function}
    ballots, found = set[int](), None  # values and variables that hold one
    for (op, words), line in located(module):
        if op == Op.GroupNonUniformBallot or (op in (Op.Load, Op.CopyObject) and words[2] in ballots):
            ballots.add(words[1])
        elif op == Op.Store and words[1] in ballots:
            if words[0] not in local_variables:
                return None  # it is kept whole
            ballots.add(words[0])
        elif op in (Op.CompositeExtract, Op.AccessChain) and words[2] in ballots:
            if words[3] if op == Op.CompositeExtract else module.constants.get(words[3], (None, 1))[1]:
                return None
            found = found or Assumption(32, "uses only the first 32 bits of a ballot", line)
        elif (op in WITH_RESULT or op == Op.ReturnValue) and ballots.intersection(words):
            return None
    return found
