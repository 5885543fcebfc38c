"""Writing STL. The binary form holds only float32, so a mesh that needs more is written as text."""

import struct
from typing import BinaryIO

import numpy as np

from vkcompute.formats.meshes.surface import Surface, unit
from vkcompute.formats.tables import rows

RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_FACET = b"facet normal %.6f %.6f %.6f\nouter loop\n%b%b%bendloop\nendfacet\n"


def write(surface: Surface, file: BinaryIO) -> None:
    is_binary = surface.fits_float32
    file.write(struct.pack("<80sI", b"vkcompute", surface.triangles) if is_binary else b"solid vkcompute\n")
    for vertices, faces in surface.facets():
        corners = vertices.take(faces, axis=0).astype(np.float64)
        edges = corners[:, 1:] - corners[:, :1]
        edges = np.ldexp(edges, -np.frexp(np.abs(edges).max(initial=0))[1])  # so that their products stay in range
        normals = unit(np.cross(edges[:, 0], edges[:, 1]))
        if is_binary:
            file.write(np.rec.fromarrays([normals, corners, np.zeros(len(corners))], RECORD).tobytes())
        else:
            used, places = np.unique(faces, return_inverse=True)  # finding a double's digits is the slow part
            lines = np.array(rows.filled(b"vertex %r %r %r\n", vertices[used]).splitlines(keepends=True), object)
            file.write(rows.filled(_FACET, np.hstack([normals, lines[places.reshape(-1, 3)]])))
    if not is_binary:
        file.write(b"endsolid vkcompute\n")
