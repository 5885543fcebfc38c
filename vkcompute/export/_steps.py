"""A recording's commands as a bundle's steps, which keep within what every Vulkan device can bind and dispatch."""

import functools
import itertools
import struct
from collections.abc import Iterator

from vkcompute.errors import UnsupportedError
from vkcompute.export import _rewrite
from vkcompute.export._memory import Buffers, Span
from vkcompute.export.describe import Json, slot_names
from vkcompute.export.portable import ALIGNMENT, LIMITS
from vkcompute.runtime.backend import Command, Copy, Fill, Launch, Pause, Region
from vkcompute.runtime.parts import Split, Triple, plan_parts
from vkcompute.runtime.stream import Recording
from vkcompute.toolchain.shader import Shader, for_parts


def actions(recording: Recording) -> Iterator[Command]:
    """The commands as they were asked for, before the device cut any launch up."""
    splits = {id(part): owner for owner in recording.owners() if isinstance(owner, Split) for part in owner.parts}
    commands = iter(recording.commands)
    for command in commands:
        if split := splits.get(id(command)):
            list(itertools.islice(commands, 2 * len(split.parts) - 1))  # the other parts, and the pause after each
            command = split.whole
        yield command


def uses(action: Command) -> list[tuple[Region, str]]:
    """Each region with its access. To "define" one is to write every byte of it."""
    match action:
        case Launch():
            buffers = zip(action.bindings.buffers, (buffer.access for buffer in action.shader.buffers), strict=True)
            return [*buffers, *((region, "read") for region in action.bindings.uniforms)]
        case Copy():
            return [(action.source, "read"), (action.target, "define")]
        case Fill():
            return [(action.target, "define")]
    return []


class Steps:
    def __init__(self, buffers: Buffers) -> None:
        self.steps: list[Json] = []
        self.shaders: list[Shader] = []
        self._buffers = buffers
        self._numbers: dict[tuple[bytes, bool], int] = {}
        # A step that is repeated uses the same extra buffers each time.
        self._scratch = functools.cache(lambda span: Span(buffers.add(span.bytes), 0, span.bytes))
        self._table = functools.cache(lambda data: buffers.add(len(data), data))

    def add(self, action: Command) -> None:
        span = self._buffers.span
        match action:
            case Launch():
                self._call(action)
            case Copy():
                self._copy(span(action.source), span(action.target))
            case Fill():
                self.steps.append({"op": "fill", "target": span(action.target)._asdict(), "word": action.word})
            case Pause():
                self._pause()

    def _pause(self) -> None:
        if self.steps and self.steps[-1]["op"] != "pause":
            self.steps.append({"op": "pause"})

    def _copy(self, source: Span, target: Span) -> None:
        self.steps.append({"op": "copy", "source": source._asdict(), "target": target._asdict()})

    def _call(self, call: Launch) -> None:
        """A view that some device could not bind goes through a copy, as it would in the engine on that device."""
        buffers, uniforms = ([self._buffers.span(region) for region in regions] for regions in call.bindings[:2])
        moved = {span: self._scratch(span) for span in buffers if span.offset % ALIGNMENT}
        named = zip(buffers, slot_names(call.shader) if moved else [], call.shader.buffers, strict=False)
        written = {span: name for span, name, buffer in named if "write" in buffer.access}
        for first, second in itertools.combinations(written, 2):
            if first.overlaps(second) and (first in moved or second in moved):
                raise UnsupportedError(
                    f"{call.shader.name}: {written[first]} and {written[second]} are both written and overlap, which "
                    f"in a bundle needs views that start a multiple of {ALIGNMENT} bytes apart"
                )
        for span, scratch in moved.items():
            self._copy(span, scratch)
        buffers = [moved.get(span, span) for span in buffers]
        bound = [span._replace(bytes=span.bytes or 1) for span in buffers]  # no API binds nothing
        bound += [span._replace(bytes=self._buffers.sizes[span.buffer]) for span in uniforms]
        if all(groups <= most for groups, most in zip(call.groups, LIMITS.group_count, strict=True)):
            self._dispatch(call, False, call.groups, bound)
        else:
            parts = list(plan_parts(call.shader, call.groups, LIMITS.group_count))
            table = self._table(b"".join(fields.ljust(ALIGNMENT, b"\0") for _, fields in parts))
            for at, (groups, fields) in enumerate(parts):
                self._dispatch(call, True, groups, [*bound, Span(table, at * ALIGNMENT, len(fields))])
                self._pause()
        for span, scratch in moved.items():
            if span in written:
                self._copy(scratch, span)

    def _dispatch(self, call: Launch, in_parts: bool, groups: Triple, bound: list[Span]) -> None:
        number = self._numbers.setdefault((call.shader.spirv, in_parts), len(self.shaders))
        if number == len(self.shaders):
            self.shaders.append(_rewrite.by_slot(for_parts(call.shader) if in_parts else call.shader))
        self.steps.append(
            {
                "op": "dispatch",
                "shader": number,
                "groups": list(groups),
                "bindings": [span._asdict() for span in bound],
                "push_constants": [word for (word,) in struct.iter_unpack("<I", call.push)],
            }
        )
