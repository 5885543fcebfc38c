"""Files of point clouds, volumes and meshes. docs/mesh-files.md lists the forms."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from vkcompute.base import files, wording
from vkcompute.base.libraries import by_ending, reader_of
from vkcompute.errors import ArgumentTypeError, FormatError
from vkcompute.formats.meshes import gltf_container, obj, ply, stl, table
from vkcompute.formats.meshes.cloud import Cloud, from_array
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.tables.options import checked_options
from vkcompute.formats.volumes import nifti, nrrd, tiff
from vkcompute.formats.volumes.volume import Stored, Volume, checked
from vkcompute.mesh._types import Mesh
from vkcompute.mesh.planes import Planes


class Writer(NamedTuple):
    write: Callable[[Surface, BinaryIO], None]
    least_bytes: tuple[int, int, int]  # for a vertex, its normal, and a triangle

    def check(self, path: Path, vertices: int, triangles: int, has_normals: bool) -> None:
        """Refuse so many if the format or the disk cannot hold them."""
        nbytes = int(np.dot(self.least_bytes, np.array([vertices, vertices * has_normals, triangles], np.int64)))
        if self.write is gltf_container.write:
            gltf_container.check_size(nbytes, triangles)
        files.check_room(path, nbytes)


_CLOUDS: dict[str, Callable[[Path], Cloud] | None] = {  # None is a table
    ".ply": ply.read_points,
    ".obj": obj.read_points,
    **dict.fromkeys((".xyz", ".csv", ".tsv", ".txt", ".pts", ".asc", ".dat", ".xyzn", ".xyzrgb")),
    ".npy": lambda path: from_array(files.read_array(path), path),
}
_VOLUMES: dict[str, Callable[[Path, bool], Stored]] = {  # the flag asks for a map wherever one can be had
    **dict.fromkeys((".nii", ".nii.gz"), nifti.read),
    **dict.fromkeys((".nrrd", ".nhdr"), nrrd.read),
    **dict.fromkeys(tiff.ENDINGS, tiff.read),
    ".npy": lambda path, _: Stored(files.read_array(path, mapped=True), np.eye(4)),
}
_WRITERS = {
    ".obj": Writer(obj.write, (8, 30, 8)),
    ".ply": Writer(ply.write, (12, 12, 13)),
    ".stl": Writer(stl.write, (0, 0, 50)),
    ".glb": Writer(gltf_container.write, (12, 12, 12)),
}


def read_points(
    path: files.PathLike,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    names: Sequence[str] | None = None,
) -> Cloud:
    """The points of a PLY, OBJ or .npy file, or of a table such as XYZ, CSV or PTS. Non-finite points are kept.

    Each of the cloud's `notes` is also given as a warning. For a table, `delimiter` (such as ";", "tab" or "space") and
    `decimal` ("." or ",") replace what would be worked out, `skip_rows` lines at the top are ignored, and `names`
    names each column, as in "id,y,x,z".
    """
    path, options = files.path_of(path), checked_options(delimiter, decimal, skip_rows, names)
    if read := reader_of(path, _CLOUDS, "read points from"):
        options.refuse_for(path)
    cloud = read(path) if read else table.read(path, options)
    if not len(cloud.points):
        raise FormatError(f"{path}: has no points")
    for note in cloud.notes:
        wording.warn(note, UserWarning)
    return cloud


def read_volume(path: files.PathLike) -> Volume:
    """The volume in a NIfTI, NRRD, TIFF or .npy file, or in a folder of TIFF slices."""
    path = files.path_of(path)
    return stored_volume(path, mapped=False).loaded(path)


def stored_volume(path: Path, mapped: bool = True) -> Stored:
    """As the file has it: a map of whatever is not compressed."""
    is_folder = os.path.isdir(path)
    found = tiff.read_folder(path) if is_folder else reader_of(path, _VOLUMES, "read a volume from")(path, mapped)
    return checked(found, path)


def planes_of(volume: Stored) -> Planes:
    return Planes(volume.values, volume.values.shape, scaling=volume.scaling)


def write_mesh(path: files.PathLike, mesh: Mesh) -> None:
    """Write an OBJ, PLY, STL or GLB file, by the ending of its name. It appears whole or not at all."""
    target = files.path_of(path)
    if not isinstance(mesh, Mesh):
        raise ArgumentTypeError(f"write_mesh: expected a Mesh, got {type(mesh).__name__}")
    write_surface(target, Surface.of(mesh.vertices, mesh.faces, mesh.normals))


def write_surface(path: Path, surface: Surface) -> None:
    writer = writer_of(path)
    writer.check(path, surface.vertices, surface.triangles, surface.has_normals)
    with files.replacing(path) as scratch, scratch.open("wb") as file:
        writer.write(surface, file)


def writer_of(path: Path) -> Writer:
    """Also refuses, before any work is done, a file that could not be written."""
    files.check_writable(path)
    return by_ending(path, _WRITERS, "write a mesh to")
