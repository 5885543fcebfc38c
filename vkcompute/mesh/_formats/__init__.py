"""Files of point clouds, volumes and meshes. docs/mesh-files.md lists the forms."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vkcompute import _files
from vkcompute._formats import by_ending, reader_of, require
from vkcompute.errors import FormatError
from vkcompute.mesh._formats import glb, nifti, nrrd, obj, ply, stl, table, tiff
from vkcompute.mesh._formats.cloud import Cloud, from_array
from vkcompute.mesh._formats.surface import Surface
from vkcompute.mesh._formats.volume import Volume, checked
from vkcompute.mesh._types import Mesh

__all__ = ["Cloud", "Volume", "read_points", "read_volume", "write_mesh"]

_CLOUDS: dict[str, Callable[[Path], Cloud]] = {
    ".ply": ply.read,
    ".obj": obj.read,
    **dict.fromkeys((".xyz", ".csv", ".tsv", ".txt", ".pts", ".asc", ".dat", ".xyzn", ".xyzrgb"), table.read),
    ".npy": lambda path: from_array(_files.read_array(path), path),
}
_VOLUMES: dict[str, Callable[[Path], Volume]] = {
    **dict.fromkeys((".nii", ".nii.gz"), nifti.read),
    **dict.fromkeys((".nrrd", ".nhdr"), nrrd.read),
    **dict.fromkeys(tiff.ENDINGS, tiff.read),
    ".npy": lambda path: Volume(_files.read_array(path, mapped=True), np.eye(4)),
}
_WRITERS = {".obj": obj.write, ".ply": ply.write, ".stl": stl.write, ".glb": glb.write}


def read_points(path: _files.PathLike) -> Cloud:
    """The points of a PLY, OBJ or .npy file, or of a table such as XYZ, CSV or PTS. Non-finite points are kept."""
    path = _files.path_of(path)
    cloud = reader_of(path, _CLOUDS, "read points from")(path)
    if not len(cloud.points):
        raise FormatError(f"{path}: has no points")
    return cloud


def read_volume(path: _files.PathLike) -> Volume:
    """The volume in a NIfTI, NRRD, TIFF or .npy file, or in a folder of TIFF slices."""
    path = _files.path_of(path)
    read = tiff.read_folder if os.path.isdir(path) else reader_of(path, _VOLUMES, "read a volume from")
    return checked(read(path), path)


def write_mesh(path: _files.PathLike, mesh: Mesh) -> None:
    """Write an OBJ, PLY, STL or GLB file, by the ending of its name. It appears whole or not at all."""
    write, surface = writer_of(_files.path_of(path)), Surface.of(mesh)
    with _files.replacing(path) as scratch, scratch.open("wb") as file:
        write(surface, file)


def writer_of(path: Path) -> Callable[..., None]:
    """Also refuses, before any work is done, a file that could not be written."""
    _files.check_writable(path)
    write = by_ending(path, _WRITERS, "write a mesh to")
    if write is glb.write:
        require("trimesh", path)
    return write
