"""A recording's commands, and the memory that each of them uses."""

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from vkcompute.export._memory import Roles
from vkcompute.export._textures import Levels
from vkcompute.runtime.backend import Command, Copy, Fill, Launch, Region, TextureCopy
from vkcompute.runtime.parts import Split
from vkcompute.runtime.stream import Recording
from vkcompute.toolchain.interface import Access
from vkcompute.toolchain.shader import interface_of
from vkcompute.toolchain.texture_layout import TextureLayout

Place = Region | Levels  # in a buffer, or in a texture


class Use(NamedTuple):
    place: Place
    access: Access | Literal["define"]  # to define a place is to write every byte of it


def actions(recording: Recording) -> Iterator[Command]:
    """The commands as they were asked for, before the device cut any launch up."""
    splits = {id(part): owner for owner in recording.owners() if isinstance(owner, Split) for part in owner.parts}
    commands = iter(recording.commands)
    for command in commands:
        if split := splits.get(id(command)):
            list(itertools.islice(commands, 2 * len(split.parts) - 1))  # the other parts, and the pause after each
            command = split.whole
        yield command


def has_references(action: Command) -> bool:
    return isinstance(action, Launch) and "buffer_reference" in action.shader.features


def place_of(region: Region, layout: TextureLayout) -> Place:
    return region if layout.kind == "buffer" else Levels(region, layout)


def texture_places(launch: Launch) -> list[Place]:
    return list(map(place_of, launch.bindings.textures, launch.bindings.layouts))


def uses(action: Command) -> list[Use]:
    """Without what buffer references lead to."""
    match action:
        case Launch():
            bindings, interface = action.bindings, interface_of(action.shader)
            buffers = map(Use, bindings.buffers, (each.access for each in interface.buffer_elements))
            textures = map(Use, texture_places(action), (each.access for each in interface.texture_elements))
            return [*buffers, *(Use(region, "read") for region in bindings.uniforms + bindings.counts), *textures]
        case Copy():
            return [Use(action.source, "read"), Use(action.target, "define")]
        case TextureCopy() if action.is_upload:
            return [Use(action.source, "read"), Use(Levels(action.target, action.layout), "define")]
        case TextureCopy():
            return [Use(Levels(action.source, action.layout), "read"), Use(action.target, "define")]
        case Fill():
            return [Use(action.target, "define")]
    return []


def roles(actions: list[Command], reachable: list[Region], ended: set[Region]) -> Roles:
    bound = {region for action in actions if isinstance(action, Launch) for region in action.bindings.by_slot()}
    copies = [action for action in actions if isinstance(action, TextureCopy)]
    return Roles(bound, {copy.source if copy.is_upload else copy.target for copy in copies}, set(reachable), ended)
