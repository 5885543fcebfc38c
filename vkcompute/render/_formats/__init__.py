"""Files of scenes and models. docs/scene-files.md lists the forms."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import reader_of
from vkcompute.errors import ArgumentError, ArgumentTypeError, FormatError
from vkcompute.operations.shipped import largest_binding
from vkcompute.render._formats import fbx, framing, gltf, obj, ply, scene, stl
from vkcompute.render._formats.geometry import ANY_ROOM, Room
from vkcompute.render._formats.textures import Companions
from vkcompute.render._model import Model
from vkcompute.render._scene import Scene
from vkcompute.runtime.device import Device

MOST_BYTES = 4 << 30

_MODELS: dict[str, Callable[[Path, Companions, Room], Model]] = {
    ".fbx": fbx.read,
    ".obj": obj.read,
    ".gltf": gltf.read,
    ".glb": gltf.read,
    ".ply": ply.read,
    ".stl": stl.read,
}
_TRIANGLE_BYTES = 64  # in one binding, for each of a power of two of them: see `Forest`
_CLOUDS = (".xyz", ".pts", ".xyzn", ".xyzrgb", ".csv")


def room_on(devices: Iterable[Device]) -> Room:
    """What none of these devices could draw need not be read."""
    largest = max(devices, key=largest_binding)
    most = 1 << (largest_binding(largest) // _TRIANGLE_BYTES).bit_length() - 1
    return Room(most, f"the limit on {largest.id}")


def read_model(path: files.PathLike, room: Room = ANY_ROOM) -> Model:
    path = files.path_of(path)
    read, companions = _reader(path, _MODELS, "read a model from"), Companions(path)
    files.check_size(path, MOST_BYTES)
    try:
        with np.errstate(all="ignore"):  # the renderer leaves out a triangle that is not finite
            model = read(path, companions, room)
        room.check(len(model.faces))
    except (ArgumentError, ArgumentTypeError) as error:
        raise FormatError(f"{path}: {str(error).removeprefix('Model: ')}") from None
    if model.uvs is None:
        for material in (each for each in model.materials if each._has_texture()):
            material.texture = material.alpha_texture = None
            companions.note("it has a texture, and no coordinates to place it")
    companions.warn()
    return model


def read_scene(path: files.PathLike, aspect: float = 1, room: Room = ANY_ROOM) -> Scene:
    """`aspect` is the picture's width over its height, for a file that has no camera."""
    path = files.path_of(path)
    if _reader(path, {".cfg": None, **_MODELS}, "read a scene from") is None:
        return scene.read(path, functools.partial(read_model, room=room), aspect)
    framing.fit(made := framing.framed(read_model(path, room)), aspect)
    return made


def _reader(path: Path, readers: dict[str, Any], job: str) -> Any:
    if path.suffix.lower() in _CLOUDS and path.is_file():
        raise FormatError(f"{path}: a table has no faces; `vkcompute reconstruct` makes a surface of a point cloud")
    return reader_of(path, readers, job)
