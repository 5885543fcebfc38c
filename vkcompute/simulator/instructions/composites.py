"""Putting vectors, matrices, arrays and structs together, taking them apart, and choosing between values."""

import numpy as np

from vkcompute.simulator.instructions.pointers import tested_index
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import (
    Lanes,
    Value,
    blended,
    combined,
    components,
    either,
    element,
    for_members,
    stack,
    stacked,
    with_element,
)
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.types import CooperativeMatrix, Struct, Type, Vector, part_of

_UNDEFINED_COMPONENT = 0xFFFFFFFF


def _path(type_: Type, literals: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those that choose a member of a struct, and those that index an axis."""
    members, indices = list[int](), list[int]()
    for literal in literals:
        (members if isinstance(type_, Struct) else indices).append(literal)
        type_ = part_of(type_, literal)
    return tuple(members), tuple(indices)


def _extract(state: State, site: Site) -> Value:
    site.memo = members, indices = site.memo or _path(state.program.types[site.operands[0]], site.operands[1:])
    value = state.values[site.operands[0]]
    for member in members:
        value = value[member]
    return for_members(lambda each: element(each, indices), value) if indices else value


def _insert(state: State, site: Site) -> Value:
    site.memo = path, indices = site.memo or _path(site.type, site.operands[2:])
    part = state.values[site.operands[0]]

    def inserted(whole: Value, members: tuple[int, ...]) -> Value:
        if members:
            return (*whole[: members[0]], inserted(whole[members[0]], members[1:]), *whole[members[0] + 1 :])
        return (
            for_members(lambda old, new: with_element(old, indices, new, state.mask), whole, part) if indices else part
        )

    return inserted(state.values[site.operands[1]], path)


def _construct(state: State, site: Site) -> Value:
    parts = state.operands(site)
    if isinstance(site.type, Struct):
        return tuple(parts)
    if isinstance(site.type, CooperativeMatrix):
        length = len(state.unset(site.type).data)
        return parts[0].moved(lambda array: np.broadcast_to(array, (length, len(array))))
    if isinstance(site.type, Vector):
        return stacked([each for part in parts for each in (components(part) if part.data.ndim > 1 else [part])])
    return for_members(lambda *each: stacked(each), *parts)


def _shuffle(state: State, site: Site) -> Lanes:
    first, second = state.values[site.operands[0]], state.values[site.operands[1]]
    chosen = list(site.operands[2:])
    if max(chosen) < len(first.data):
        return first.moved(lambda array: array.take(chosen, axis=0))
    parts = components(first) + components(second)
    return stacked([state.unset(site.type.element) if at == _UNDEFINED_COMPONENT else parts[at] for at in chosen])


def _extract_dynamic(state: State, site: Site) -> Lanes:
    vector = state.values[site.operands[0]]
    index, _ = tested_index(state, site, site.operands[1], len(vector.data), "a vector")
    return element(vector, (index,))


def _insert_dynamic(state: State, site: Site) -> Lanes:
    vector, part, _ = state.operands(site)
    index, _ = tested_index(state, site, site.operands[2], len(vector.data), "a vector")
    return with_element(vector, (index,), part, state.mask)


def _select(state: State, site: Site) -> Value:
    """What is not chosen is discarded, with its doubts."""
    condition, if_true, if_false = state.operands(site)
    if condition.doubt is None:
        if condition.data.shape == (1,):
            return if_true if condition.data[0] else if_false
        return blended(condition.data, if_true, if_false)

    def choose(first: Value, second: Value) -> Value:
        chosen = blended(condition.data, first, second)
        if type(chosen) is not Lanes:
            state.reach(condition, "chooses a pointer", site)
            return chosen
        matters = (first.data != second.data) | (first.doubt_or_zeros() != second.doubt_or_zeros())
        return Lanes(chosen.data, either(chosen.doubt, condition.doubt * matters))

    return for_members(choose, if_true, if_false)


def _sampled_image(state: State, site: Site) -> Lanes:
    """A handle holds the number of a texture and that of a sampler."""
    return combined(lambda texture, sampler: stack(texture[0], sampler[1]), *state.operands(site))


CORE: dict[int, Handler] = {
    Op.CompositeExtract: _extract,
    Op.CompositeInsert: _insert,
    Op.CompositeConstruct: _construct,
    Op.VectorShuffle: _shuffle,
    Op.VectorExtractDynamic: _extract_dynamic,
    Op.VectorInsertDynamic: _insert_dynamic,
    Op.Select: _select,
    Op.SampledImage: _sampled_image,
    **dict.fromkeys((Op.CopyObject, Op.CopyLogical, Op.Image), lambda state, site: state.values[site.operands[0]]),
    Op.Transpose: lambda state, site: state.values[site.operands[0]].moved(lambda array: array.swapaxes(0, 1)),
    Op.Undef: lambda state, site: state.unset(site.type),
}
