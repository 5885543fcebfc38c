"""Writing binary glTF. It holds only float32, so a mesh that needs more is stored as offsets from its node."""

import importlib
from typing import Any, BinaryIO

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.mesh._formats.surface import Surface, fits_float32, unit

_MOST_BYTES = 2**32 - 2**12


def write(surface: Surface, file: BinaryIO) -> None:
    trimesh: Any = importlib.import_module("trimesh")
    vertices, faces, normals = surface
    if 12 * (len(faces) + len(vertices) * (1 if normals is None else 2)) > _MOST_BYTES:
        raise UnsupportedError(f"a GLB file holds at most 4 GiB, too little for {len(faces):,} triangles; write .ply")
    scene, placement = trimesh.Scene(), np.eye(4)
    if not fits_float32(vertices):
        placement[:3, 3] = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    normals = unit(normals) if normals is not None and len(faces) else None
    mesh = trimesh.Trimesh(vertices - placement[:3, 3], faces, vertex_normals=normals, process=False)
    scene.add_geometry(mesh, node_name="surface", transform=placement)
    file.write(scene.export(file_type="glb", include_normals=normals is not None))
