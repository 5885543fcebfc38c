"""STL, as binary or as text. It has no shared vertices, so equal corners are welded.

The binary form holds only float32, so a mesh that needs more is written as text. trimesh reads a truncated text file
as empty, without an error.
"""

import re
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError
from vkcompute.formats.meshes import geometry, truncation
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.meshes.textures import Companions
from vkcompute.formats.tables import rows

_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_FACET = b"facet normal %.6f %.6f %.6f\nouter loop\n%b%b%bendloop\nendfacet\n"
_HEADER = 84
_OPENING = re.compile(r"\n[ \t]*(?:solid|facet|vertex|s(?:o|ol|oli)?\Z)")
_VERTEX = re.compile(r"\n[ \t]*vertex(.*)")


def read_model(path: Path, _: Companions, room: geometry.Room) -> geometry.ModelData:
    data = files.read_bytes(path)
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    is_whole = len(data) >= _HEADER + count * _RECORD.itemsize
    # A binary file's title may start with "solid" too, but its count has a zero byte, or else matches its size.
    is_binary = b"\0" in data[_HEADER - 4 : _HEADER] or len(data) == _HEADER + count * _RECORD.itemsize
    if not is_binary and re.match(rb"(?i)(\xef\xbb\xbf)?\s*solid", data):
        room.check(data.count(b"endloop"))
        corners = _text(data.lower().replace(b"\r\n", b"\n").replace(b"\r", b"\n").decode("latin-1"), path)
    elif is_whole:
        room.check(count)
        if extra := truncation.surplus_rows(data[_HEADER + count * _RECORD.itemsize :], _RECORD.itemsize):
            raise FormatError(f"{path}: has {extra:,} more triangles than the {count:,} it states")
        corners = np.frombuffer(data, _RECORD, count, _HEADER)["corners"].reshape(-1, 3)
    else:
        raise FormatError(
            f"{path}: not an STL file, or cut short: as text it would start with 'solid' in ASCII or UTF-8, "
            f"and as binary {len(data):,} bytes cannot hold {count:,} triangles"
        )
    if not len(corners):
        raise geometry.NoFacesError(0)
    points, faces = geometry.welded(corners)
    return geometry.assembled(points, faces.reshape(-1, 3), {})


def _text(text: str, path: Path) -> np.ndarray:
    end = max(text.rfind("endsolid"), text.rfind("end solid"))
    if end < 0 or _OPENING.search(text, end):
        raise FormatError(f"{path}: cut short: it has no 'endsolid' after its last solid or facet")
    lines = _VERTEX.findall(text)
    places = {line: at for at, line in enumerate(dict.fromkeys(lines))}  # most come six times, and are parsed once
    try:
        points = rows.Layout(range(3), 3).parse(list(places))
    except ValueError:
        points = np.empty((0, 3))
    if len(points) != len(places):
        for numbers, block in rows.blocks(text):
            ours = [at for at, line in enumerate(block) if line.lstrip().startswith("vertex")]
            rows.Layout((1, 2, 3), 4).read(numbers[ours], [block[at] for at in ours], path)
    if len(lines) != 3 * (facets := text.count("endloop")):
        raise FormatError(f"{path}: expected three lines of 'vertex' in each of {facets:,} facets, got {len(lines):,}")
    return points[np.fromiter(map(places.__getitem__, lines), np.int64, len(lines))]


def write(surface: Surface, file: BinaryIO) -> None:
    is_binary = surface.fits_float32
    file.write(struct.pack("<80sI", b"vkcompute", surface.triangles) if is_binary else b"solid vkcompute\n")
    for vertices, faces in surface.facets():
        corners = vertices.take(faces, axis=0).astype(np.float64)
        edges = corners[:, 1:] - corners[:, :1]
        edges = np.ldexp(edges, -np.frexp(np.abs(edges).max(initial=0))[1])  # so that their products stay in range
        normals = geometry.unit(np.cross(edges[:, 0], edges[:, 1]), geometry.UP, np.float64)
        if is_binary:
            file.write(np.rec.fromarrays([normals, corners, np.zeros(len(corners))], _RECORD).tobytes())
        else:
            used, places = np.unique(faces, return_inverse=True)  # finding a double's digits is the slow part
            lines = np.array(rows.filled(b"vertex %r %r %r\n", vertices[used]).splitlines(keepends=True), object)
            file.write(rows.filled(_FACET, np.hstack([normals, lines[places.reshape(-1, 3)]])))
    if not is_binary:
        file.write(b"endsolid vkcompute\n")
