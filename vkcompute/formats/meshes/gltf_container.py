"""The container of glTF 2, as JSON or as GLB, and the arrays in it.

trimesh ignores sparse accessors, and needs the whole mesh in memory to write it. GLB holds only float32, so a mesh
that needs more is stored as offsets from its node.
"""

import base64
import json
import struct
import urllib.parse
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from vkcompute.base import files
from vkcompute.errors import FormatError, MissingFileError, UnsupportedError
from vkcompute.formats.meshes import geometry
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.meshes.textures import find

_MOST_BYTES = 2**32 - 2**12
_FLOAT, _UNSIGNED = 5126, 5125
_OF_VERTICES, _OF_INDICES = 34962, 34963
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", _UNSIGNED: "<u4", _FLOAT: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_KNOWN = ("KHR_materials_", "KHR_texture_", "EXT_texture_", "KHR_lights_", "KHR_mesh_quantization", "EXT_mesh_gpu_inst")


def inline(uri: str) -> bytes | None:
    return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else None


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, memoryview] = {}
        data = memoryview(files.read_bytes(path))
        self._chunks = self._chunks_of(data) if bytes(data[:4]) == b"glTF" else {b"JSON": data}
        self.json = json.loads(files.text_of(bytes(self._chunks[b"JSON"]).rstrip(b"\0"), path))
        self._check_version(str(self.json["asset"]["version"]).partition(".")[0])
        for name in self.json.get("extensionsRequired", ()):
            if not name.startswith(_KNOWN):
                raise UnsupportedError(f"{path}: needs the extension {name}; export it without, and uncompressed")

    def _check_version(self, version: object) -> None:
        if str(version) != "2":
            raise UnsupportedError(f"{self.path}: is glTF {version}, and only glTF 2 is read")

    def _chunks_of(self, data: memoryview) -> dict[bytes, memoryview]:
        version, size = struct.unpack_from("<II", data, 4)
        self._check_version(version)
        if size > len(data):
            raise FormatError(f"{self.path}: cut short: it has {len(data):,} of its {size:,} bytes")
        chunks: dict[bytes, memoryview] = {}
        rest = data[12:size]
        for _ in range(2):  # the JSON, then any buffer
            if len(rest) < 8:
                break
            length, kind = struct.unpack_from("<I4s", rest)
            chunks[kind], rest = rest[8 : 8 + length], rest[8 + length :]
        return chunks

    def item(self, kind: str, index: Any) -> Any:
        if not isinstance(index, int) or not 0 <= index < len(self.json.get(kind, ())):
            raise FormatError(f"{self.path}: refers to {kind}[{index!r:.20}], which it does not have")
        return self.json[kind][index]

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        start, size, buffer = view.get("byteOffset", 0), view["byteLength"], self._buffer(view["buffer"])
        if not 0 <= start <= start + size <= len(buffer):
            raise FormatError(f"{self.path}: cut short: bufferViews[{index}] passes the end of its buffer")
        return buffer[start : start + size]

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            uri = self.item("buffers", index).get("uri")
            try:
                data: Any = self._chunks[b"BIN\0"] if uri is None else inline(uri)
                data = files.read_bytes(find(self.path.parent, urllib.parse.unquote(uri))) if data is None else data
            except MissingFileError as error:
                raise MissingFileError(f"{self.path}: needs {error}") from None
            self._buffers[index] = memoryview(data)
        return self._buffers[index]

    def _rows(self, source: dict[str, Any], count: int, width: int, component: int) -> np.ndarray:
        dtype = np.dtype(_COMPONENTS[component])
        if "bufferView" not in source:
            return np.zeros((count, width), dtype)
        stride = self.item("bufferViews", source["bufferView"]).get("byteStride") or width * dtype.itemsize
        view, start = self.view(source["bufferView"]), source.get("byteOffset", 0)
        if min(start, stride) < 0 or start + (count - 1) * stride + width * dtype.itemsize > len(view):
            raise FormatError(f"{self.path}: an accessor passes the end of bufferViews[{source['bufferView']}]")
        return np.ndarray((count, width), dtype, view, start, (stride, dtype.itemsize))

    def array(self, index: int) -> np.ndarray:
        accessor = self.item("accessors", index)
        geometry.ANY_ROOM.check(accessor["count"] // 3)
        form = _WIDTHS[accessor["type"]], accessor["componentType"]
        values = self._rows(accessor, accessor["count"], *form)
        if sparse := accessor.get("sparse"):
            count, indices, values = min(sparse["count"], len(values)), sparse["indices"], values.copy()
            places = self._rows(indices, count, 1, indices["componentType"])[:, 0]
            values[places] = self._rows(sparse["values"], count, *form)
        if accessor.get("normalized") and values.dtype.kind != "f":
            return np.maximum(values / np.float32(np.iinfo(values.dtype).max), -1)
        return values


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
        file.write(np.ascontiguousarray(geometry.unit(normals, geometry.UP), "<f4").data)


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
