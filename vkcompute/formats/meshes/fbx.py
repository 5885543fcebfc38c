"""FBX 7, as binary or as text, through Assimp. Its binding drops embedded images, so those are read here."""

import base64
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import FormatError, UnsupportedError
from vkcompute.formats.meshes import assimp, geometry
from vkcompute.formats.meshes.geometry import ModelData
from vkcompute.formats.meshes.textures import Companions, Decoded, Material, material

_MAGIC = b"Kaydara FBX Binary  \0\x1a\0"
_DIFFUSE, _EMISSIVE, _OPACITY = 1, 4, 8  # kinds of texture
_SECONDS, _SECONDS_PER_BYTE = 60, 1e-5  # after which Assimp is taken to be stuck
_BINARY_FIELD = re.compile(rb"(?:\x10RelativeFilename(S)|\x07ContentR)(....)", re.DOTALL)
_TEXT_FIELD = re.compile(rb'RelativeFilename:\s*"([^"]*)"|Content:((?:[\s,]*"[^"]*")+)')


def read_model(path: Path, companions: Companions, _: geometry.Room) -> ModelData:
    require("assimp_py", path)
    data = files.read_bytes(path)
    _check_version(data, path)
    meshes, root, described = _imported(data, path)
    with decoding(path, "an FBX file"):
        embedded = dict(_embedded(data))
        materials = {at: _material(described[at], embedded, companions) for at in {x["material"] for x in meshes}}
        models = [_model(mesh, described[mesh["material"]], materials[mesh["material"]]) for mesh in meshes]
        return geometry.baked([(models[at], matrix) for at, matrix in _placed(root, np.eye(4))])


def _check_version(data: bytes, path: Path) -> None:
    if data.startswith(_MAGIC):
        version = int.from_bytes(data[len(_MAGIC) : len(_MAGIC) + 4], "little")
    elif found := re.search(rb"FBXVersion:\s*([0-9]{1,9})", data[:10_000]):
        version = int(found[1])
    else:
        raise FormatError(f"{path}: not an FBX file: it states no version")
    if version < 7100:
        raise UnsupportedError(f"{path}: is FBX version {version}; export it as FBX 2011 (7100) or later")


def _prepared(data: bytes) -> bytes:
    """Assimp's binding refuses a whole file for one spline, so those get a class that Assimp passes over."""
    if data.startswith(_MAGIC):
        return data.replace(b"GeometryS\4\0\0\0Line", b"GeometryS\4\0\0\0None")
    return re.sub(r'(Geometry:.*)"Line"', r'\1"None"', data.decode("utf-8-sig", "replace") + "\n").encode()


def _imported(data: bytes, path: Path) -> Any:
    """The meshes, the root node and the materials. Assimp works out the pivots and the up axis."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "model.fbx"), Path(folder, "model.pickle")
        source.write_bytes(_prepared(data))
        command = [sys.executable, "-P", assimp.__file__, str(source), str(target)]
        try:
            done = subprocess.run(command, capture_output=True, timeout=_SECONDS + _SECONDS_PER_BYTE * len(data))
        except subprocess.TimeoutExpired as error:
            raise FormatError(f"{path}: damaged: its reader did not end in {error.timeout:.0f} s") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "its reader crashed"
            if "triangulated" in cause:
                raise UnsupportedError(f"{path}: has faces of fewer than three corners; export it without loose edges")
            raise FormatError(f"{path}: not an FBX file, or damaged or cut short: {cause:.200}")
        return pickle.loads(target.read_bytes())


def _embedded(data: bytes) -> Iterator[tuple[str, bytes]]:
    """The images in the file. Each one's content follows its name."""
    name, at, is_binary = b"", 0, data.startswith(_MAGIC)
    while found := (_BINARY_FIELD if is_binary else _TEXT_FIELD).search(data, at):
        at = found.end() + (int.from_bytes(found[2], "little") if is_binary else 0)
        if found[1] is not None:
            name = data[found.end() : at] if is_binary else found[1]
        elif content := data[found.end() : at] if is_binary else b"".join(map(base64.b64decode, found[2].split(b","))):
            yield name.decode(errors="replace"), content


def _placed(node: Any, parent: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    own, meshes, children = node
    matrix = parent @ own
    yield from ((at, matrix) for at in meshes or ())
    for child in children:
        yield from _placed(child, matrix)


def _model(mesh: dict[str, Any], described: dict[str, Any], surface: Material) -> ModelData:
    points = np.frombuffer(mesh["vertices"], np.float32).reshape(-1, 3)
    normals, uvs, colors = (
        np.frombuffer(mesh[name], np.float32).reshape(len(points), -1) if name in mesh else None
        for name in ("normals", "texcoords", "colors")
    )
    change = described.get("UVTRANSFORM_BASE", (0, 0, 1, 1))
    return ModelData(
        points,
        np.frombuffer(mesh.get("indices", b""), np.uint32).reshape(-1, 3),
        normals=normals,
        uvs=None if uvs is None else uvs[:, :2] * change[2:4] + change[:2],
        colors=None if colors is None else geometry.color_bytes(colors)[:, :3],
        materials=[surface],
    ).checked()


def _material(given: dict[str, Any], embedded: dict[str, bytes], companions: Companions) -> Material:
    def color(name: str, default: float = 0) -> np.ndarray:
        return np.array(given.get(f"COLOR_{name}", [default])[:3])

    def image(kind: int) -> Decoded | None:
        names = given["TEXTURES"].get(kind, ())
        return companions.image(names[0], embedded.get(names[0])) if names else None

    texture = None if (diffuse := image(_DIFFUSE)) is None else diffuse.color
    alpha_texture = companions.opacity(image(_OPACITY), texture)
    transparency = 1 - given.get("OPACITY", 1) if alpha_texture is None else 0
    return material(
        color("DIFFUSE", 0.8) if texture is None else 1,  # in FBX a texture takes the value's place
        texture,
        alpha_texture,
        specular=color("SPECULAR").max() * given.get("SHININESS_STRENGTH", 1),
        shininess=given.get("SHININESS") or 50,
        reflectance=color("REFLECTIVE").max() * given.get("REFLECTIVITY", 0),
        transparency=transparency,
        ior=1 if transparency else 1.5,
        emission=0 if _EMISSIVE in given["TEXTURES"] else np.broadcast_to(color("EMISSIVE"), 3),
    )
