"""A plan's steps laid out once, so that a run is a few allocations and one call of the backend.

The commands name numbered *places* instead of memory: the call's arrays, the results, the tables, one block that holds
all the scratch arrays, and the captured memory. A run only says where each place lies.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from vkcompute.runtime.backend import (
    Backend,
    Command,
    Launch,
    Memory,
    Region,
    moved,
    placed,
    regions_of,
)
from vkcompute.runtime.planner import KernelCall, Slot, Step, accesses
from vkcompute.runtime.pool import ANYONE, Lease, block_size
from vkcompute.runtime.stream import Stream
from vkcompute.runtime.stretch import Stretch, Touches
from vkcompute.runtime.tables import LARGEST_TABLE
from vkcompute.runtime.varying import Given, Varying, current, resolved


class _Lifetime(NamedTuple):
    first: int  # steps
    last: int


class Script:
    def __init__(self, stream: Stream, steps: list[Step], inputs: list[Slot], results: list[Slot]) -> None:
        self._stream = stream
        commands = [_as_launch(step) if isinstance(step, KernelCall) else step for step in steps]
        calls = {at: step for at, step in enumerate(steps) if type(step) is KernelCall}
        self._pushes = {at: call.push for at, call in calls.items() if type(call.push) is Varying}
        launches = [command for command in commands if type(command) is Launch]
        self._programs = {launch.program for launch in launches}
        self._label = launches[-1].label if launches else ""

        lifetimes, written = _usage(commands)
        own = [slot for slot in lifetimes if type(slot) is Slot and slot not in inputs and slot not in results]
        results = results + [slot for slot in own if slot.texture]  # each needs memory of its own, as a result does
        own = [slot for slot in own if not slot.texture]
        tables = {slot: slot.content for slot in own if slot not in written and _is_small_table(slot)}
        self._results = results
        self._tables: list[Any] = list(tables.values())
        self._last_contents: dict[Varying, bytes] = {}
        self._captured = _spans(region for command in commands for region in regions_of(command))
        offsets, self._scratch_bytes = _packed({slot: lifetimes[slot] for slot in own if slot not in tables})

        # For each memory in the commands: its place, and what to add to their offsets.
        moves = {slot: (place, -slot.start) for place, slot in enumerate([*inputs, *results, *tables])}
        scratch_place = len(moves)
        moves |= {slot: (scratch_place, offset) for slot, offset in offsets.items()}
        first_captured = scratch_place + bool(offsets)
        moves |= {span.memory: (place, -span.offset) for place, span in enumerate(self._captured, first_captured)}
        self._commands = [moved(command, moves) for command in commands]
        self._uploads = [(*moves[slot], slot.content) for slot in (*results, *offsets) if slot.content is not None]
        self._touches = [
            Touches.VARYING_CONSTANTS if at in self._pushes else _touched_by(command, len(inputs), len(results))
            for at, command in enumerate(self._commands)
        ]
        self.forget_runs()

    def forget_runs(self) -> None:
        self._whole = Stretch(self._stream, self._commands, self._touches)

    def reserve(self, given: Given) -> list[Lease]:
        """The memory of a run, with the stream's lock held: the results, the tables, and then any scratch."""
        allocate = self._stream.pool.allocate
        scratch = [allocate(self._scratch_bytes)] if self._scratch_bytes else []  # first, to get its old block again
        textures = self._stream.textures
        leases = [textures.allocate(slot.texture) if slot.texture else allocate(slot.nbytes) for slot in self._results]
        for table in self._tables:
            leases.append(self._stream.tables.holding(table) if type(table) is bytes else self._varying(table, given))
        return leases + scratch

    def _varying(self, table: Varying, given: Given) -> Lease:
        """A table that comes twice in a row is kept on the device, like a fixed one."""
        content = resolved(table, given)
        if content == self._last_contents.get(table):
            return self._stream.tables.holding(content)
        self._last_contents[table] = content
        return self._stream.tables.uploaded(content)

    def run(self, backend: Backend, inputs: list[Region], leases: list[Lease], given: Given, is_pooled: bool) -> None:
        """Queue the commands on the inputs and on what `reserve` gave. See `Stretch.run` for `is_pooled`."""
        places = inputs.copy()
        for lease in leases:
            lease.user = ANYONE
            places.append(lease.region)
        places += self._captured
        pushes = {at: resolved(push, given) for at, push in self._pushes.items()} if self._pushes else {}
        for place, offset, content in self._uploads:
            data = np.frombuffer(resolved(content, given), np.uint8)
            if data.size:
                backend.write(Region(places[place].memory, places[place].offset + offset, data.size), data)
        self._stream.launching(self._programs, self._label)
        if self._stream.tracer:  # which times each command apart
            for command in placed(self._commands, places, pushes):
                backend.submit(command)
        else:
            self._whole.run(backend, places, pushes, is_pooled)


def _touched_by(command: Command, inputs: int, results: int) -> Touches:
    """The first places are the inputs, and the next the results."""
    place = min((region.memory for region in regions_of(command)), default=inputs + results)
    return Touches.INPUTS if place < inputs else Touches.RESULTS if place < inputs + results else Touches.SCRATCH


def _as_launch(call: KernelCall) -> Launch:
    """Each uniform block that is no array becomes a table."""
    uniforms = tuple(block if isinstance(block, Region) else _table(block) for block in call.blocks)
    return call.kernel._whole_launch(call.groups, call.bindings._replace(uniforms=uniforms), current(call.push))


def _table(content: bytes | Varying) -> Region:
    slot = Slot(len(current(content)), content=content)
    return Region(slot, 0, slot.nbytes)


def _is_small_table(slot: Slot) -> bool:
    return slot.content is not None and slot.nbytes <= LARGEST_TABLE


def _usage(commands: list[Command]) -> tuple[dict[Memory, _Lifetime], set[Memory]]:
    """When each memory is in use, and which are written. Tables go up before the first command."""
    lifetimes: dict[Memory, _Lifetime] = {}
    written = set()
    for at, command in enumerate(commands):
        for (memory, _, _), is_written in accesses(command):
            is_table = type(memory) is Slot and memory.content is not None
            lifetimes[memory] = _Lifetime(lifetimes[memory].first if memory in lifetimes else 0 if is_table else at, at)
            if is_written:
                written.add(memory)
    return lifetimes, written


def _spans(regions: Iterable[Region]) -> list[Region]:
    """For each real memory, the least region that holds all of these in it."""
    ends: dict[Memory, tuple[int, int]] = {}
    for memory, offset, size in regions:
        if type(memory) is not Slot:
            start, end = ends.get(memory, (offset, offset))
            ends[memory] = min(start, offset), max(end, offset + size)
    return [Region(memory, start, end - start) for memory, (start, end) in ends.items()]


def _packed(lifetimes: dict[Slot, _Lifetime]) -> tuple[dict[Slot, int], int]:
    """Offsets at which no two slots overlap while both are in use, and the bytes that they take in all."""
    offsets: dict[Slot, int] = {}
    live: list[tuple[int, int, int]] = []  # the start, end and last step of each, in the order of their starts
    total = 0
    for slot, (first, last) in sorted(lifetimes.items(), key=lambda item: item[1].first):
        live, size = [each for each in live if each[2] >= first], block_size(slot.nbytes)
        gaps = itertools.zip_longest([0, *(end for _, end, _ in live)], (start for start, _, _ in live))
        offset = offsets[slot] = next(start for start, end in gaps if end is None or end - start >= size)
        live = sorted([*live, (offset, offset + size, last)])
        total = max(total, offset + size)
    return offsets, total
