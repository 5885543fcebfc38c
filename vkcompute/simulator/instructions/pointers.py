"""Variables, pointers, loads and stores."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vkcompute.simulator import access_faults
from vkcompute.simulator.access import accesses
from vkcompute.simulator.doubts import APPROXIMATE, NEVER_SET, Hazard
from vkcompute.simulator.layouts import Layout
from vkcompute.simulator.memory import ADDRESS_BITS, BlockArray, MemoryPointer
from vkcompute.simulator.program import Site
from vkcompute.simulator.races import Kind
from vkcompute.simulator.state import Handler, State, by_value
from vkcompute.simulator.values import Doubt, Index, Lanes, Mask, Value, blended, either, for_members, has_any
from vkcompute.simulator.variables import LocalPointer, Variable
from vkcompute.toolchain.opcodes import MemoryAccess, Op
from vkcompute.toolchain.types import CooperativeMatrix, Reference, Struct, count_of, part_of

_UNSET_RESULT = Hazard(
    "uninitialised",
    "a function leaves one of its `out` parameters unset",
    "assign it on every path through the function, or declare it `inout`",
)
_UNNAMED = ("", "param", "tempArg")  # the last two are glslang's copies of a function's arguments


def index_of(state: State, site: Site, id_: int) -> Index:
    value = state.values[id_]
    state.reach(value, "is used as an index", site)
    signed = value.data.view(f"i{value.data.itemsize}")
    return int(signed[0]) if len(signed) == 1 else signed.astype(np.int64)


def tested_index(
    state: State, site: Site, id_: int, length: int, name: str | Callable[[], str]
) -> tuple[Index, np.ndarray | None]:
    """The index, with 0 in the lanes in which it is out of range, and the running ones of those.

    `name` is that of the array, or a function that gives it.
    """
    index = index_of(state, site, id_)
    if isinstance(index, int):
        if 0 <= index < length:
            return index, None
        index = np.full(state.batch.width, index)
    outside = index.view(np.uint64) >= length
    if not has_any(outside):
        return index, None
    stray = outside & state.mask.bits
    undefined = _undefined_lanes(state, state.values[id_])
    if has_any(blamed := stray if undefined is None else stray & ~undefined):
        lane = int(blamed.argmax())
        access_faults.report_stray_index(
            state, site, name() if callable(name) else name, int(index[lane]), length, lane
        )
    return np.where(outside, 0, index), stray if has_any(stray) else None


def _variable(state: State, site: Site) -> Value:
    if site.memo is None:
        site.memo = state.values[site.operands[1]] if site.operands[1:] else state.unset(site.type.target)
    return state.new_variable(site.result, site.type.target, site.memo)


def _chain(state: State, site: Site) -> Value:
    base, indices = state.values[site.operands[0]], site.operands[1:]
    if type(base) is LocalPointer:
        return _local_chain(state, site, base, indices)
    if type(base) is BlockArray:
        if not indices:
            return base
        choice, stray = tested_index(state, site, indices[0], base.length, base.name)
        return _memory_chain(state, site, MemoryPointer(base.first + choice, 0, base.layout, stray), indices[1:])
    pointer = base if type(base) is MemoryPointer else _split_address(state, site.operands[0])
    if site.op == Op.PtrAccessChain:
        stride = getattr(state.program.types[site.operands[0]], "stride", 0) or pointer.layout.extent
        pointer = pointer._replace(offset=pointer.offset + index_of(state, site, indices[0]) * stride)
        indices = indices[1:]
    pointer = _memory_chain(state, site, pointer, indices)
    if type(base) is MemoryPointer:
        return pointer
    state.pointed_to[site.result] = pointer.layout
    return Lanes(np.asarray((pointer.window << ADDRESS_BITS) + pointer.offset).view(np.uint64), base.doubt)


def _local_chain(state: State, site: Site, base: LocalPointer, ids: tuple[int, ...]) -> LocalPointer:
    variables, type_, name, indices, stray = base
    for id_ in ids:
        if isinstance(type_, Struct):
            member = state.literal(id_)
            variables, name, type_ = variables[member], f"{name}.{type_.members[member].name}", part_of(type_, member)
            continue
        length = len(state.unset(type_).data) if isinstance(type_, CooperativeMatrix) else count_of(type_)
        index, outside = tested_index(state, site, id_, length, "a constant array" if name == "indexable" else name)
        type_, indices, stray = part_of(type_, 0), (*indices, index), either(stray, outside)
    return LocalPointer(variables, type_, name, indices, stray)


def _memory_chain(state: State, site: Site, base: MemoryPointer, ids: tuple[int, ...]) -> MemoryPointer:
    window, offset, layout, stray = base
    for id_ in ids:
        if layout.element is None:
            start, layout = layout.members[state.literal(id_)]
            offset = offset + start
            continue
        if layout.count is None:  # the access itself is tested against the window's size
            index = index_of(state, site, id_)
            stray = either(stray, _undefined_lanes(state, state.values[id_]))
        else:
            name = functools.partial(_array_name, state, window, offset)
            index, outside = tested_index(state, site, id_, layout.count, name)
            stray = either(stray, outside)
        offset, layout = offset + index * layout.stride, layout.element
    return MemoryPointer(window, offset, layout, stray)


def _undefined_lanes(state: State, index: Lanes) -> np.ndarray | None:
    """An undefined index has been reported. What it would lead to could only add faults that follow from it."""
    return None if index.doubt is None else index.doubt & ~(APPROXIMATE | state.doubts.bits_of["loose"]) != 0


def _array_name(state: State, number: Index, offset: Index) -> str:
    windows = state.resources.windows
    number, offset = (int(state.mask.pick(np.atleast_1d(each))[0]) for each in (number, offset))
    window = windows[number if 0 <= number < len(windows) else 0]
    path = window.layout.path(window.name, offset).partition("[")[0] if window.layout else ""
    return path or f"an array in {window.name or window.title}"


def _split_address(state: State, id_: int) -> MemoryPointer:
    """A buffer reference as a pointer, whose window may be none."""
    if id_ not in state.pointed_to:
        reference = state.program.types[id_]
        assert isinstance(reference, Reference)
        state.pointed_to[id_] = Layout(reference.target)
    address = state.values[id_].data.view(np.int64)
    window = address + (1 << ADDRESS_BITS - 1) >> ADDRESS_BITS
    return MemoryPointer(window, address - (window << ADDRESS_BITS), state.pointed_to[id_])


def followed(state: State, site: Site, id_: int, memory_operands: tuple[int, ...] = ()) -> MemoryPointer:
    """A pointer to memory, or a buffer reference as one."""
    value = state.values[id_]
    if type(value) is MemoryPointer:
        return value
    state.reach(value, "is used as an address", site)
    window, offset, layout, _ = _split_address(state, id_)
    is_wild = state.mask.bits & ((window < 1) | (window >= state.resources.referenced))
    if has_any(is_wild):
        cause = (
            f"{state.batch.name(int(is_wild.argmax()))} follows a buffer reference that is null, or leads to no array"
        )
        state.report("failure", "stray-access", cause, "test it first, or give an array for it", site)
    alignment = memory_operands[1] if memory_operands and memory_operands[0] & MemoryAccess.Aligned else 1
    if has_any(is_askew := state.mask.bits & ~is_wild & (offset % alignment != 0)):
        lane = int(is_askew.argmax())
        at = np.broadcast_to(offset, is_askew.shape)[lane]
        cause = (
            f"{state.batch.name(lane)} follows a buffer reference to byte {at:,}, which is no multiple of {alignment}"
        )
        remedy = "lower its buffer_reference_align, which is 16 by default"
        is_harmless = at % math.gcd(layout.extent, alignment) == 0  # unless a compiler joins it with its neighbours
        state.report("warning" if is_harmless else "failure", "stray-access", cause, remedy, site)
    return MemoryPointer(window, offset, layout, is_wild if has_any(is_wild) else None)


def load(state: State, site: Site, id_: int, memory_operands: tuple[int, ...] = (), kind: Kind = Kind.READ) -> Value:
    pointer = state.values[id_]
    if type(pointer) is LocalPointer:
        return _load_local(state, site, pointer, pointer.variables)
    return load_memory(state, site, followed(state, site, id_, memory_operands), kind)


def _load_local(state: State, site: Site, pointer: LocalPointer, variables: Any) -> Value:
    if type(variables) is not Variable:
        return tuple(_load_local(state, site, pointer, member) for member in variables)
    value = variables.read(pointer.indices, state.mask)
    if value.doubt is None:
        return value
    mask = state.mask if pointer.stray is None else Mask(state.mask.bits & ~pointer.stray)
    if pointer.name in _UNNAMED:
        return state.doubts.loaded(value, mask, _UNSET_RESULT if pointer.name else NEVER_SET, site.line, (), "")

    def explain(*indices: np.ndarray) -> str:
        return f"{pointer.name}{''.join(f'[{index}]' for index in indices)} is read before anything is assigned to it"

    indices = [np.atleast_1d(index) for index in pointer.indices]
    return state.doubts.loaded(value, mask, NEVER_SET, site.line, indices, pointer.name, explain)


def load_memory(state: State, site: Site, pointer: MemoryPointer, kind: Kind = Kind.READ) -> Value:
    known = None
    if type(pointer.offset) is int and type(pointer.window) is int and pointer.stray is None:
        known = state.resources.windows[pointer.window].memory.constants
        if found := known.get(pointer[:3]):
            return found
    value, stray_doubts = None, list[Doubt]()
    for access in accesses(state, site, pointer, "reads", stray_doubts):
        part = for_members(lambda each, access=access: access.read(*each, kind), pointer.layout.numbers)
        value = part if value is None else blended(access.mask.bits, part, value)
        if known is not None and access.window.memory.history is None:
            known[pointer[:3]] = part
    if value is None:
        leading = np.shape(pointer.offset)[:-1]
        value = for_members(
            lambda each: Lanes(np.zeros(leading + each.offsets.shape, each.dtype)), pointer.layout.numbers
        )
    if stray_doubts:
        return for_members(lambda each: Lanes(each.data, either(each.doubt, *stray_doubts)), value)
    return value


def store(state: State, site: Site, id_: int, value: Value, memory_operands: tuple[int, ...] = ()) -> None:
    pointer = state.values[id_]
    if type(pointer) is not LocalPointer:
        store_memory(state, site, followed(state, site, id_, memory_operands), value)
        return
    mask = state.mask if pointer.stray is None else Mask(state.mask.bits & ~pointer.stray)
    if type(value) is Lanes:
        pointer.variables.write(pointer.indices, value, mask)
    else:
        for_members(lambda variable, part: variable.write(pointer.indices, part, mask), pointer.variables, value)


def store_memory(state: State, site: Site, pointer: MemoryPointer, value: Value, kind: Kind = Kind.WRITE) -> None:
    for access in accesses(state, site, pointer, "writes"):
        for_members(
            lambda part, each, access=access: access.write(each.offsets, part, kind), value, pointer.layout.numbers
        )


def _load(state: State, site: Site) -> Value:
    pointer = state.values[site.operands[0]]
    if type(pointer) is LocalPointer:
        return _load_local(state, site, pointer, pointer.variables)
    kind = Kind.ATOMIC_READ if site.result in state.program.guesses else Kind.READ
    return load_memory(state, site, followed(state, site, site.operands[0], site.operands[1:]), kind)


def _store(state: State, site: Site) -> None:
    store(state, site, site.operands[0], state.values[site.operands[1]], site.operands[2:])


def _copy_memory(state: State, site: Site) -> None:
    store(state, site, site.operands[0], load(state, site, site.operands[1]))


def _array_length(state: State, site: Site) -> Lanes:
    pointer = followed(state, site, site.operands[0])
    start, array = pointer.layout.members[site.operands[1]]
    lengths = np.zeros(np.size(pointer.window), site.type.dtype)
    for number, _ in by_value(pointer.window, state.mask):
        lengths[np.atleast_1d(pointer.window) == number] = (
            max(state.resources.windows[number].size - start, 0) // array.stride
        )
    return Lanes(lengths)


def _compare(state: State, site: Site) -> Lanes:
    first, second = (followed(state, site, id_) for id_ in site.operands)
    if site.op == Op.PtrDiff:
        stride = getattr(state.program.types[site.operands[0]], "stride", 0) or first.layout.extent
        return Lanes(np.atleast_1d((first.offset - second.offset) // stride).astype(site.type.dtype))
    are_equal = np.atleast_1d((first.window == second.window) & (first.offset == second.offset))
    return Lanes(are_equal if site.op == Op.PtrEqual else ~are_equal)


CORE: dict[int, Handler] = {
    Op.Variable: _variable,
    **dict.fromkeys((Op.AccessChain, Op.InBoundsAccessChain, Op.PtrAccessChain), _chain),
    Op.Load: _load,
    Op.Store: _store,
    Op.CopyMemory: _copy_memory,
    Op.ArrayLength: _array_length,
    **dict.fromkeys((Op.PtrEqual, Op.PtrNotEqual, Op.PtrDiff), _compare),
}
