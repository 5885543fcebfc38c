"""Scenes from files, for the devices that will draw them. docs/scene-files.md lists the forms."""

from collections.abc import Iterable

from vkcompute.base.files import PathLike
from vkcompute.formats.meshes.geometry import ANY_ROOM, Room
from vkcompute.operations import largest_binding
from vkcompute.render._scene_file import read_scene_as
from vkcompute.render.scene import Scene
from vkcompute.runtime import Device

_TRIANGLE_BYTES = 64  # in one binding, for each of a power of two of them: see `Forest`


def room_on(devices: Iterable[Device]) -> Room:
    """What none of these devices could draw need not be read."""
    largest = max(devices, key=largest_binding)
    most = 1 << (largest_binding(largest) // _TRIANGLE_BYTES).bit_length() - 1
    return Room(most, f"the limit on {largest.id}")


def read_scene(path: PathLike, aspect: float = 1, room: Room = ANY_ROOM) -> Scene:
    return read_scene_as(Scene, path, aspect, room)
