"""A model from a file of any format."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import reader_of
from vkcompute.errors import ArgumentError, ArgumentTypeError, FormatError
from vkcompute.formats.meshes import fbx, gltf, obj, ply, stl
from vkcompute.formats.meshes.geometry import ModelData, Room
from vkcompute.formats.meshes.textures import Companions

T = TypeVar("T")

MOST_BYTES = 4 << 30
READERS: dict[str, Callable[[Path, Companions, Room], ModelData]] = {
    ".fbx": fbx.read_model,
    ".obj": obj.read_model,
    ".gltf": gltf.read_model,
    ".glb": gltf.read_model,
    ".ply": ply.read_model,
    ".stl": stl.read_model,
}
_CLOUDS = (".xyz", ".pts", ".xyzn", ".xyzrgb", ".csv")


def read(path: Path, room: Room, convert: Callable[[ModelData], T]) -> T:
    """`convert` makes the caller's own type. A value that it refuses is reported as a fault of the file."""
    read_format, companions = reader(path, READERS, "read a model from"), Companions(path)
    files.check_size(path, MOST_BYTES)
    try:
        with np.errstate(all="ignore"):  # the renderer leaves out a triangle that is not finite
            data = read_format(path, companions, room)
            for material in data.materials if data.uvs is None else ():
                if material["texture"] is not None or material["alpha_texture"] is not None:
                    material.update(texture=None, alpha_texture=None)
                    companions.note("it has a texture, and no coordinates to place it")
            model = convert(data)
        room.check(len(data.faces))
    except (ArgumentError, ArgumentTypeError) as error:
        raise FormatError(f"{path}: {str(error).removeprefix('Model: ')}") from None
    companions.warn()
    return model


def reader(path: Path, readers: Mapping[str, T], job: str) -> T:
    if path.suffix.lower() in _CLOUDS and path.is_file():
        raise FormatError(f"{path}: a table has no faces; `vkcompute reconstruct` makes a surface of a point cloud")
    return reader_of(path, readers, job)
