"""A recording's commands as a bundle's steps, which keep within what every Vulkan device can bind and dispatch."""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from vkcompute.errors import UnsupportedError
from vkcompute.export import _rewrite
from vkcompute.export._describe import Json, slot_names
from vkcompute.export._memory import Buffers, Span
from vkcompute.export._portable import ALIGNMENT, LIMITS
from vkcompute.runtime.backend import Copy, Fill, Launch, Pause, Region
from vkcompute.runtime.kernel import Kernel
from vkcompute.runtime.parts import Split, Triple, plan_parts
from vkcompute.runtime.stream import Recording
from vkcompute.toolchain.shader import Shader


class Call(NamedTuple):
    """A launch as it was asked for, before any device cut it up."""

    shader: Shader
    groups: Triple
    regions: tuple[Region, ...]
    push: bytes

    @property
    def accesses(self) -> list[str]:
        return [*(buffer.access for buffer in self.shader.buffers), *["read"] * len(self.shader.uniforms)]


Action = Call | Copy | Fill | Pause


def actions(recording: Recording) -> Iterator[Action]:
    owners = list(recording.owners())
    shaders = {id(owner._program): owner.shader for owner in owners if isinstance(owner, Kernel)}
    splits = {id(part): owner for owner in owners if isinstance(owner, Split) for part in owner.parts}
    commands = iter(recording.commands)
    for command in commands:
        if split := splits.get(id(command)):
            list(itertools.islice(commands, 2 * len(split.parts) - 1))  # the other parts, and the pause after each
            command = split.whole
        yield Call(shaders[id(command.program)], *command[1:]) if isinstance(command, Launch) else command


def uses(action: Action) -> list[tuple[Region, str]]:
    """Each region with its access. To "define" one is to write every byte of it."""
    match action:
        case Call():
            return list(zip(action.regions, action.accesses, strict=True))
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

    def add(self, action: Action) -> None:
        span = self._buffers.span
        match action:
            case Call():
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

    def _call(self, call: Call) -> None:
        """A view that some device could not bind goes through a copy, as it would in the engine on that device."""
        spans = [self._buffers.span(region) for region in call.regions]
        moved = {span: self._scratch(span) for span in spans if span.offset % ALIGNMENT}
        names = slot_names(call.shader) if moved else []
        written = {span: name for span, name, use in zip(spans, names, call.accesses, strict=False) if "write" in use}
        for first, second in itertools.combinations(written, 2):
            if first.overlaps(second) and (first in moved or second in moved):
                raise UnsupportedError(
                    f"{call.shader.name}: {written[first]} and {written[second]} are both written and overlap, which "
                    f"in a bundle needs views that start a multiple of {ALIGNMENT} bytes apart"
                )
        for span, scratch in moved.items():
            self._copy(span, scratch)
        bound = [moved.get(span, span) for span in spans]
        count = len(call.shader.buffers)
        bound[:count] = [span._replace(bytes=span.bytes or 1) for span in bound[:count]]  # no API binds nothing
        bound[count:] = [span._replace(bytes=self._buffers.sizes[span.buffer]) for span in bound[count:]]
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

    def _dispatch(self, call: Call, in_parts: bool, groups: Triple, bound: list[Span]) -> None:
        number = self._numbers.setdefault((call.shader.spirv, in_parts), len(self.shaders))
        if number == len(self.shaders):
            self.shaders.append(_rewrite.by_slot(call.shader._for_parts() if in_parts else call.shader))
        self.steps.append(
            {
                "op": "dispatch",
                "shader": number,
                "groups": list(groups),
                "bindings": [span._asdict() for span in bound],
                "push_constants": [word for (word,) in struct.iter_unpack("<I", call.push)],
            }
        )
