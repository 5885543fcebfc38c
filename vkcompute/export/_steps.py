"""A recording's commands as a bundle's steps, which keep within what every Vulkan device can bind and dispatch."""

import functools
import itertools
import struct
from collections.abc import Iterator
from typing import Any

from vkcompute.base.integers import round_up
from vkcompute.errors import UnsupportedError
from vkcompute.export import _rewrite
from vkcompute.export._contents import Contents
from vkcompute.export._memory import GRAIN, Span
from vkcompute.export._textures import Levels, described_format
from vkcompute.export._uses import texture_places
from vkcompute.export.describe import Json, slot_names
from vkcompute.export.portable import ALIGNMENT, LIMITS
from vkcompute.runtime.backend import Command, Copy, Fill, Launch, Pause, Region, TextureCopy
from vkcompute.runtime.parts import plan_parts
from vkcompute.toolchain.lowering import with_formats
from vkcompute.toolchain.shader import Shader, for_parts, interface_of


class Steps:
    def __init__(self, contents: Contents) -> None:
        self.steps: list[Json] = []
        self.shaders: list[Shader] = []
        self.samplers: list[Json] = []
        self.longest_binding = self.longest_texel_buffer = 0  # in bytes, and in texels
        self._buffers, self._textures, self._addresses = contents.buffers, contents.textures, contents.addresses
        self._numbers: dict[tuple[bytes, bool, tuple[tuple[int, str], ...]], int] = {}
        # A step that is repeated uses the same extra buffers each time.
        self._scratch = functools.cache(lambda span: Span(self._buffers.add(span.bytes), 0, span.bytes))
        self._table = functools.cache(lambda data: self._buffers.add(len(data), data))

    def add(self, action: Command) -> None:
        span = self._buffers.span
        match action:
            case Launch():
                self._call(action)
            case Copy():
                self._copy(span(action.source), span(action.target))
            case TextureCopy() if action.is_upload:
                source, target = (
                    span(action.source)._asdict(),
                    self._textures.view(Levels(action.target, action.layout)),
                )
                self.steps.append({"op": "copy_to_texture", "source": source, "target": target})
            case TextureCopy():
                source, target = (
                    self._textures.view(Levels(action.source, action.layout)),
                    span(action.target)._asdict(),
                )
                self.steps.append({"op": "copy_from_texture", "source": source, "target": target})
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
        span_of, bindings = self._buffers.span, call.bindings
        texel_buffers = [place for place in texture_places(call) if isinstance(place, Region)]
        bound = {region: span_of(region) for region in (*bindings.buffers, *bindings.uniforms, *texel_buffers)}
        moved = {span: self._scratch(span) for span in bound.values() if span.offset % ALIGNMENT}
        written = self._written(call, set(moved)) if moved else {}
        for span, scratch in moved.items():
            self._copy(span, scratch)
        by_slot = self._bindings(call, {region: moved.get(span, span) for region, span in bound.items()})
        if bindings.counts:
            self._dispatch(call, False, {"counts": span_of(bindings.counts[0])._asdict()}, by_slot)
        elif all(groups <= most for groups, most in zip(call.groups, LIMITS.group_count, strict=True)):
            self._dispatch(call, False, {"groups": list(call.groups)}, by_slot)
        else:
            self._dispatch_in_parts(call, by_slot)
        for span, scratch in moved.items():
            if span in written:
                self._copy(scratch, span)

    def _written(self, call: Launch, moved: set[Span]) -> dict[Span, str]:
        """The spans that a launch writes, with their names. Copying one back must not undo the writes to another."""
        interface, names, span_of = interface_of(call.shader), slot_names(call.shader), self._buffers.span
        places = [*call.bindings.buffers, *texture_places(call)]
        written = {
            span_of(place): names[interface.slot_of[each.variables[0]]]
            for place, each in zip(places, interface.buffer_elements + interface.texture_elements, strict=True)
            if isinstance(place, Region) and "write" in each.access
        }
        reached = [(span, "an array that its references may lead to") for span in self._addresses.reachable_by(call)]
        pairs = [*itertools.combinations(written.items(), 2), *itertools.product(written.items(), reached)]
        for (first, name), (second, other) in pairs:
            if first.overlaps(second) and (first in moved or (second in moved and second in written)):
                raise UnsupportedError(
                    f"{call.shader.name}: {name} and {other} are both written and overlap, which "
                    f"in a bundle needs views that start a multiple of {ALIGNMENT} bytes apart"
                )
        return written

    def _bindings(self, call: Launch, spans: dict[Region, Span]) -> list[Any]:
        """For each slot what it binds, or a list of those for an array of bindings."""
        bindings, interface = call.bindings, interface_of(call.shader)
        blocks = [spans[region]._replace(bytes=region.size or 1) for region in bindings.buffers]  # no API binds nothing
        blocks += [spans[region]._replace(bytes=round_up(region.size, GRAIN)) for region in bindings.uniforms]
        self.longest_binding = max([self.longest_binding, *(span.bytes for span in blocks)])
        samplers = self._samplers(call)
        each_element = [span._asdict() for span in blocks]
        for binding, place, layout in zip(
            interface.texture_elements, texture_places(call), bindings.layouts, strict=True
        ):
            if isinstance(place, Levels):
                self._textures.add_uses(place, _texture_uses(call, place))
                each_element.append(self._textures.view(place) | (next(samplers) if binding.usage == "sampled" else {}))
            else:
                self.longest_texel_buffer = max(self.longest_texel_buffer, layout.width)
                each_element.append(spans[place]._asdict() | described_format(layout.format))
        rest = itertools.chain(each_element, samplers)
        return [list(itertools.islice(rest, each.count)) if each.count else next(rest) for each in interface.bound]

    def _samplers(self, call: Launch) -> Iterator[Json]:
        interface = interface_of(call.shader)
        of_integers = [each.sampler for each in interface.samplings if each.texture.dtype.kind != "f"]
        for sampler, binding in zip(call.bindings.samplers, interface.sampler_elements, strict=True):
            described = vars(sampler) | {"address": list(sampler.address), "integers": binding in of_integers}
            if described not in self.samplers:
                self.samplers.append(described)
            yield {"sampler": self.samplers.index(described)}

    def _dispatch_in_parts(self, call: Launch, by_slot: list[Any]) -> None:
        parts = list(plan_parts(call.shader, call.groups, LIMITS.group_count))
        table = self._table(b"".join(fields.ljust(ALIGNMENT, b"\0") for _, fields in parts))
        slot = len(call.shader.buffers) + len(call.shader.uniforms)  # of the block that tells a part where it is
        for at, (groups, fields) in enumerate(parts):
            self.longest_binding = max(self.longest_binding, len(fields))
            block = Span(table, at * ALIGNMENT, len(fields))._asdict()
            self._dispatch(call, True, {"groups": list(groups)}, [*by_slot[:slot], block, *by_slot[slot:]])
            self._pause()

    def _dispatch(self, call: Launch, in_parts: bool, size: Json, by_slot: list[Any]) -> None:
        formats = _formats_to_state(call)
        number = self._numbers.setdefault((call.shader.spirv, in_parts, tuple(formats.items())), len(self.shaders))
        if number == len(self.shaders):
            shader = with_formats(call.shader, formats)
            self.shaders.append(_rewrite.by_slot(for_parts(shader) if in_parts else shader))
        push, addresses = self._addresses.relocated_push(call)
        self.steps.append(
            {"op": "dispatch_indirect" if call.bindings.counts else "dispatch", "shader": number}
            | size
            | {"bindings": by_slot, "push_constants": [word for (word,) in struct.iter_unpack("<I", push)]}
            | ({"addresses": addresses} if addresses else {})
        )


def _formats_to_state(call: Launch) -> dict[int, str]:
    """By slot, for the storage images that state none. Some devices, and OpenGL, cannot do without."""
    interface, formats = interface_of(call.shader), {}
    bound = list(zip(interface.texture_elements, call.bindings.layouts, strict=True))
    for image in (each for each in interface.textures if each.usage == "storage" and not each.format):
        first, *others = {layout.format for binding, layout in bound if binding is image}
        if not others:
            formats[interface.slot_of[image.variables[0]]] = first
    return formats


def _texture_uses(call: Launch, levels: Levels) -> Iterator[str]:
    """What a launch needs of a texture's format."""
    interface, places = interface_of(call.shader), texture_places(call)
    for binding in (each for each, place in zip(interface.texture_elements, places, strict=True) if place == levels):
        yield "storage" if binding.usage == "storage" else "sampled"
        if binding.has_atomics:
            yield "atomic"
        partners = [each.sampler for each in interface.samplings if each.texture is binding and not each.compares]
        samplers = zip(call.bindings.samplers, interface.sampler_elements, strict=True)
        used = [sampler for sampler, each in samplers if each in partners]
        if binding.usage == "sampled" and used:  # each element of an array of these has its own
            own = [place for each, place in zip(interface.texture_elements, places, strict=True) if each is binding]
            used = [sampler for sampler, place in zip(used, own, strict=True) if place == levels]
        if any("linear" in (sampler.filter, sampler.mip_filter) for sampler in used):
            yield "linear"
