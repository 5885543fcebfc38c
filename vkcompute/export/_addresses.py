"""Finding the addresses in a bundle's constants and data, which a host must relocate to its own buffers.

An address is only a number, so it is known by its value: one within an array that references may lead to. Where
addresses are small, other numbers may have such a value too. There it must also lie where a shader declares a
reference, or a 64-bit integer if that shader makes references of integers.
"""

import functools
import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.export._memory import Buffers, Span
from vkcompute.export._uses import has_references
from vkcompute.export.describe import Json, reference_targets
from vkcompute.runtime.backend import Backend, Command, Copy, Launch, Region
from vkcompute.toolchain.interface import Bound, elements
from vkcompute.toolchain.layout import extent
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.references import alignments, can_be_address
from vkcompute.toolchain.reflection import view_of
from vkcompute.toolchain.shader import module_of
from vkcompute.toolchain.signatures import WITH_RESULT
from vkcompute.toolchain.types import ArrayType, Reference, Struct, Type, Vector, innermost, nested

_NO_COINCIDENCE = 1 << 44  # from here on, a number that lies within an array's addresses is one of them
_PLAUSIBLE = range(1 << 16, 1 << 56)  # a reference outside this is null, or a mark of the shader's own
_WORDS_AT_ONCE = 1 << 20
_PROBED_BYTES = 1 << 16  # of an input, in which a reference is looked for


class _Candidates(NamedTuple):
    """The 64-bit numbers in some data whose values are those of addresses."""

    offsets: np.ndarray  # where each lies
    values: np.ndarray
    buffers: np.ndarray  # the buffer that it would point into
    targets: np.ndarray  # and the offset in that
    are_addresses: np.ndarray  # and not just numbers that look so

    @property
    def doubts(self) -> int:
        return int(np.count_nonzero(~self.are_addresses))


class _View(NamedTuple):
    """A shader's reading of a part of a buffer as a type, which starts at `start` and may repeat every `stride`."""

    module: Module
    type: Type
    span: Span
    start: int
    stride: int = 0

    def places(self, offsets: np.ndarray) -> Iterator[tuple[np.ndarray, Type]]:
        """The indices of those offsets in the buffer at which the shader may read an address, and its type there."""
        inside = np.flatnonzero((offsets >= self.span.offset) & (offsets + 8 <= self.span.offset + self.span.bytes))
        within = offsets[inside] - self.start
        for indices, type_ in _places(self.type, inside, within % self.stride if self.stride else within):
            if isinstance(type_, Reference) or _converts_integers(self.module):
                yield indices, type_


class Addresses:
    def __init__(self, backend: Backend, buffers: Buffers, reachable: list[Region], actions: list[Command]) -> None:
        self._backend, self._buffers, self._reachable = backend, buffers, reachable
        self._ranges = _ranges(backend, buffers, reachable)
        self._stored = {number: self._find(data) for number, data in buffers.data.items()} if reachable else {}
        self._pushed: dict[tuple[Module, bytes], _Candidates] = {}
        self._views: set[_View] = set()
        self._unread: list[_View] = []
        self._copies: list[tuple[Span, Span]] = []
        if not any(map(has_references, actions)):
            return
        for action in actions:
            if isinstance(action, Launch):
                self._add_launch(action)
            elif isinstance(action, Copy):
                self._copies.append((buffers.span(action.source), buffers.span(action.target)))
        self._follow_copies_back()
        while self._unread:
            view = self._unread.pop()
            if found := self._stored.get(view.span.buffer):
                self._mark(found, view)

    def led_to(self, roots: set[int]) -> tuple[list[Region], set[Region]]:
        """The reachable regions that these buffers and the constants lead to, and those whose end is pointed to.

        The address of an array's end may also be that of the next one's start, and then leads to both.
        """
        by_end = defaultdict(list)
        for region in self._reachable:
            by_end[self._backend.address(region) + region.size].append(region)
        ends, seen, ended = np.array(sorted(by_end), np.uint64), set(roots), set[Region]()
        todo = [*self._pushed.values(), *(self._stored[number] for number in roots & self._stored.keys())]
        while todo:
            found = todo.pop()
            at_ends = found.values[ends[np.searchsorted(ends, found.values)] == found.values]
            regions = [region for end in np.unique(at_ends).tolist() for region in by_end[end]]
            new = {*np.unique(found.buffers).tolist(), *(self._buffers.span(each).buffer for each in regions)} - seen
            todo += [self._stored[number] for number in new if number in self._stored]
            seen |= new
            ended.update(regions)
        return [region for region in self._reachable if self._buffers.span(region).buffer in seen], ended

    def reachable_by(self, launch: Launch) -> list[Span]:
        return list(map(self._buffers.span, self._reachable)) if has_references(launch) else []

    def check_inputs(self, inputs: dict[str, Region]) -> None:
        """An input comes from a file or a caller that cannot know where the host's buffers will lie."""
        for name, region in inputs.items() if self._views or self._reachable else ():
            span, data = self._buffers.span(region), np.empty(max(self._buffers.content_bytes(region), 0), np.uint8)
            if data.size:
                self._backend.read(region._replace(size=data.size), data)
            held = self._find(data)
            probes = span.offset + np.arange(0, min(span.bytes - 7, _PROBED_BYTES), 4)
            views = [view for view in self._views if view.span.buffer == span.buffer]
            is_declared = any(isinstance(type_, Reference) for view in views for _, type_ in view.places(probes))
            is_held = held.are_addresses.any() or any(any(view.places(span.offset + held.offsets)) for view in views)
            if is_declared or is_held:
                raise UnsupportedError(
                    f"bundle: inputs: {name}: holds addresses, which differ in every run of a host; leave it out of "
                    "the inputs, so that it is stored and relocated, or let it hold indices"
                )

    def relocate_buffers(self) -> dict[int, list[Json]]:
        """Turn each stored address into an offset in its buffer, and list them for each buffer that holds any."""
        if doubts := sum(found.doubts for found in self._stored.values()):
            _warn_of_doubts(doubts, "its data")
        return {number: _relocate(self._buffers.data[number], found) for number, found in self._stored.items()}

    def relocated_push(self, launch: Launch) -> tuple[bytes, list[Json]]:
        """As `relocate_buffers`, for a launch's push constants."""
        if (found := self._pushed.get((module_of(launch.shader), launch.push))) is None:
            return launch.push, []
        if found.doubts:
            _warn_of_doubts(found.doubts, f"the push constants of {launch.label}")
        listed = _relocate(data := np.frombuffer(launch.push, np.uint8).copy(), found)
        return data.tobytes(), listed

    def _find(self, data: np.ndarray) -> _Candidates:
        starts, ends, numbers, origins = self._ranges
        values = _numbers_in(data) if len(starts) else np.empty(0, np.uint64)
        found = [np.empty(0, np.int64)]
        for first in range(0, len(values), _WORDS_AT_ONCE):
            part = values[first : first + _WORDS_AT_ONCE]
            near = np.flatnonzero((part >= starts[0]) & (part <= ends[-1]))
            found.append(first + near[part[near] <= ends[np.searchsorted(starts, part[near], "right") - 1]])
        words = np.concatenate(found)
        ranges = np.searchsorted(starts, values[words], "right") - 1
        targets = (values[words] - origins[ranges]).astype(np.int64)
        return _Candidates(4 * words, values[words], numbers[ranges], targets, values[words] >= _NO_COINCIDENCE)

    def _add_launch(self, launch: Launch) -> None:
        shader, module = launch.shader, module_of(launch.shader)
        is_new = (module, launch.push) not in self._pushed
        found = self._pushed.setdefault((module, launch.push), self._find(np.frombuffer(launch.push, np.uint8)))
        if not has_references(launch):  # it may still write an address that it is given into a buffer
            return
        if shader.push_constants and is_new:
            constants = module.variables[shader.push_constants.variables[0]].type
            self._mark(found, view := _View(module, constants, Span(0, 0, len(launch.push)), 0))
            _check_references(view, np.frombuffer(launch.push, np.uint8), found, f"{launch.label}: a push constant")
        for constant in shader.constants:
            if constant.dtype.kind in "iu" and self._find(np.array([constant.default], constant.dtype)).offsets.size:
                raise UnsupportedError(
                    f"{launch.label}: {constant.name} holds an address, which a host cannot relocate in a "
                    "specialization constant; make it a push constant"
                )
        blocks: list[Bound] = [*elements(shader.buffers), *elements(shader.uniforms)]
        for block, region in zip(blocks, launch.bindings.buffers + launch.bindings.uniforms, strict=True):
            span = self._buffers.span(region)
            for id_ in block.variables:
                self._add(_View(module, innermost(module.variables[id_].type), span, span.offset))

    def _add(self, view: _View) -> None:
        if view not in self._views:
            self._views.add(view)
            self._unread.append(view)

    def _follow_copies_back(self) -> None:
        """A shader reads what is copied into its block as if the source were that block."""
        for source, target in reversed(self._copies):
            shift = source.offset - target.offset
            for view in [view for view in self._views if view.span.overlaps(target)]:
                start = max(view.span.offset, target.offset)
                end = min(view.span.offset + view.span.bytes, target.offset + target.bytes)
                self._add(view._replace(span=Span(source.buffer, start + shift, end - start), start=view.start + shift))

    def _mark(self, found: _Candidates, view: _View) -> None:
        """Take for addresses the candidates that the view declares so, and view what they point to."""
        for indices, type_ in view.places(found.offsets):
            found.are_addresses[indices] = True
            pointed = (
                {type_.target_id: type_.target} if isinstance(type_, Reference) else reference_targets(view.module)
            )
            for id_, target in pointed.items():
                if not any(map(can_be_address, nested(target))):
                    continue
                stride = _stride(view.module, id_, target)
                starts = found.targets[indices] % stride if stride else found.targets[indices]
                for number, start in set(zip(found.buffers[indices].tolist(), starts.tolist(), strict=True)):
                    self._add(_View(view.module, target, Span(number, 0, self._buffers.sizes[number]), start, stride))


def _ranges(backend: Backend, buffers: Buffers, reachable: list[Region]) -> tuple[np.ndarray, ...]:
    """For each buffer with reachable regions: their first and last address, its number, and its own address."""
    bounds: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for region in reachable:
        span, address = buffers.span(region), backend.address(region)
        bounds[span.buffer, address - span.offset] += address, address + region.size
    rows = sorted((min(each), max(each), number, origin) for (number, origin), each in bounds.items())
    return tuple(np.array(rows, np.uint64).reshape(-1, 4).T)


def _numbers_in(data: np.ndarray) -> np.ndarray:
    """A view with the uint64 that starts at each multiple of 4 bytes."""
    return np.ndarray(max(data.nbytes // 4 - 1, 0), "<u8", data, strides=(4,))


def _places(type_: Type, indices: np.ndarray, offsets: np.ndarray) -> Iterator[tuple[np.ndarray, Type]]:
    """Of offsets from the start of a value, the indices of those at which it has a part that can be an address."""
    indices, offsets = indices[offsets >= 0], offsets[offsets >= 0]
    if not indices.size:
        return
    if can_be_address(type_):
        if (offsets == 0).any():
            yield indices[offsets == 0], type_
    elif isinstance(type_, Struct):
        for member in type_.members:
            yield from _places(member.type, indices, offsets - (member.offset or 0))
    elif isinstance(type_, ArrayType | Vector):
        stride = extent(type_.element) if isinstance(type_, Vector) else type_.stride or 1
        are_inside = offsets < (np.inf if type_.count is None else type_.count * stride)
        yield from _places(type_.element, indices[are_inside], offsets[are_inside] % stride)


def _stride(module: Module, id_: int, target: Type) -> int:
    """Between the targets of a reference in an array of them, or 0 for one that ends in an array of unstated length."""
    if isinstance(target, Struct) and view_of(target).stride:
        return view_of(target).stride if len(target.members) == 1 and not target.members[0].offset else 0
    return round_up(max(extent(target), 1), max(alignments(module).get(id_, 1), 8))


@functools.lru_cache(maxsize=64)
def _converts_integers(module: Module) -> bool:
    """Whether it makes a reference of an integer, or of a uvec2."""
    with_type = (words for op, words in module.instructions if op in WITH_RESULT or op == Op.FunctionParameter)
    references = {words[1] for words in with_type if isinstance(module.types[words[0]], Reference)}
    casts = (words for op, words in module.instructions if op in (Op.ConvertUToPtr, Op.Bitcast))
    return any(result in references and operand not in references for _, result, operand in casts)


def _check_references(view: _View, data: np.ndarray, found: _Candidates, what: str) -> None:
    """Refuse a reference that leads out of every array."""
    values = _numbers_in(data)
    for words, type_ in view.places(4 * np.arange(len(values))):
        strays = values[np.setdiff1d(words, found.offsets // 4)].tolist()
        if isinstance(type_, Reference) and any(value in _PLAUSIBLE for value in strays):
            raise UnsupportedError(f"{what} points into no array of the device, so a host could not relocate it")


def _relocate(data: np.ndarray, found: _Candidates) -> list[Json]:
    offsets, _, buffers, targets, _ = (each[found.are_addresses] for each in found)
    _numbers_in(data)[offsets // 4] = targets
    order = np.argsort(buffers, kind="stable")
    numbers, firsts = np.unique(buffers[order], return_index=True)
    parts = np.split(offsets[order], firsts)[1:]
    return [{"buffer": int(number), "offsets": part.tolist()} for number, part in zip(numbers, parts, strict=True)]


def _warn_of_doubts(count: int, where: str) -> None:
    logging.getLogger("vkcompute").warning(
        "vkcompute: the bundle has %d numbers in %s that equal addresses, where no shader declares one; they are "
        "stored as they are. If they are addresses, declare them as references",
        count,
        where,
    )
