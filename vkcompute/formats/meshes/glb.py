"""Writing binary glTF. It holds only float32, so a mesh that needs more is stored as offsets from its node."""

import json
import struct
from typing import Any, BinaryIO

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.formats.meshes.surface import Surface, unit

_MOST_BYTES = 2**32 - 2**12
_FLOAT, _UNSIGNED = 5126, 5125
_OF_VERTICES, _OF_INDICES = 34962, 34963


def check_size(nbytes: int, triangles: int) -> None:
    if nbytes > _MOST_BYTES:
        raise UnsupportedError(f"a GLB file holds at most 4 GiB, too little for {triangles:,} triangles; write .ply")


def write(surface: Surface, file: BinaryIO) -> None:
    nbytes = 12 * (surface.triangles + surface.vertices * (1 + surface.has_normals)) if surface.triangles else 0
    check_size(nbytes, surface.triangles)
    size = 0 if surface.fits_float32 else float(np.ptp(surface.bounds, axis=0).max())
    if 0 < size <= 1e-30 or size >= 1e38:
        raise UnsupportedError(f"a GLB file holds only float32, and the mesh is {size:.3g} across; write .ply")
    centre = np.zeros(3) if surface.fits_float32 else surface.bounds.mean(axis=0)
    content: dict[str, Any] = {"asset": {"version": "2.0", "generator": "vkcompute"}, "scene": 0, "scenes": [{}]}
    text = json.dumps(content | (_description(surface, centre, nbytes) if nbytes else {})).encode()
    text += b" " * (-len(text) % 4)
    file.write(struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text) + (nbytes and 8 + nbytes), len(text), b"JSON") + text)
    if not nbytes:  # glTF forbids empty lists, buffers and accessors
        return
    file.write(struct.pack("<I4s", nbytes, b"BIN\0"))
    for faces in surface.faces():
        file.write(np.ascontiguousarray(faces, "<i4").data)
    for vertices, _ in surface.points():
        file.write(np.ascontiguousarray(vertices - centre if centre.any() else vertices, "<f4").data)
    for _, normals in surface.points() if surface.has_normals else ():
        file.write(np.ascontiguousarray(unit(normals), "<f4").data)


def _description(surface: Surface, centre: np.ndarray, nbytes: int) -> dict[str, Any]:
    low, high = (surface.bounds - centre).astype(np.float32).tolist()
    names = ("POSITION", "NORMAL")[: 1 + surface.has_normals]
    accessors: list[dict[str, Any]] = [
        {"bufferView": 0, "componentType": _UNSIGNED, "count": 3 * surface.triangles, "type": "SCALAR"}
    ]
    views = [{"buffer": 0, "byteLength": 12 * surface.triangles, "target": _OF_INDICES}]
    for number in range(len(names)):
        accessors.append({"bufferView": 1 + number, "componentType": _FLOAT, "count": surface.vertices, "type": "VEC3"})
        start = 12 * (surface.triangles + number * surface.vertices)
        views.append({"buffer": 0, "byteOffset": start, "byteLength": 12 * surface.vertices, "target": _OF_VERTICES})
    accessors[1] |= {"min": low, "max": high}
    primitive = {"attributes": {name: number for number, name in enumerate(names, 1)}, "indices": 0}
    return {
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "surface", "mesh": 0} | ({"translation": centre.tolist()} if centre.any() else {})],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": nbytes}],
    }
