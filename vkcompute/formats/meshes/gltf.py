"""The scene of a glTF 2 file, in the pose that its nodes give.

trimesh ignores sparse accessors and morph targets, and Assimp's binding drops embedded images and material extensions.
"""

import functools
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from vkcompute.base.libraries import decoding
from vkcompute.errors import FormatError
from vkcompute.formats.meshes import geometry, polygons
from vkcompute.formats.meshes.geometry import ModelData
from vkcompute.formats.meshes.gltf_container import Document, inline
from vkcompute.formats.meshes.textures import Companions, Decoded, Material, material, srgb

_Json = dict[str, Any]
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_NEAREST, _WRAPS = 9728, {33071: "clamp", 33648: "mirror"}  # a sampler's codes


def read_model(path: Path, companions: Companions, room: geometry.Room) -> ModelData:
    with decoding(path, "a glTF file"):
        try:
            return _Reader(Document(path), companions).model(room)
        except KeyError as error:
            raise ValueError(f"it lacks {error}") from None


def _matrix(node: _Json) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _extension(part: _Json, name: str) -> _Json:
    return part.get("extensions", {}).get(name, {})


def _copies(node: _Json) -> _Json:
    """The accessors that place its mesh several times."""
    return _extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})


def _base(given: _Json) -> tuple[list[float], _Json]:
    """A material's colour with its alpha, and the use of its texture."""
    if old := _extension(given, "KHR_materials_pbrSpecularGlossiness"):
        return old.get("diffuseFactor", [1] * 4), old.get("diffuseTexture", {})
    usual = given.get("pbrMetallicRoughness", {})
    return usual.get("baseColorFactor", [1] * 4), usual.get("baseColorTexture", {})


class _Reader:
    def __init__(self, document: Document, companions: Companions) -> None:
        self.document, self.companions = document, companions
        self.material, self.mesh = functools.cache(self._material), functools.cache(self._mesh)
        self.places: dict[int, np.ndarray] = {}

    def model(self, room: geometry.Room) -> ModelData:
        document = self.document
        nodes = document.json.get("nodes", [])
        children = {child for node in nodes for child in node.get("children", ())}
        roots = [at for at in range(len(nodes)) if at not in children]
        if document.json.get("scenes"):
            roots = document.item("scenes", document.json.get("scene", 0)).get("nodes", [])
        waiting = [(root, np.eye(4)) for root in reversed(roots)]
        while waiting:
            index, parent = waiting.pop()
            node = document.item("nodes", index)
            if index in self.places:
                raise FormatError(f"{document.path}: nodes[{index}] has two parents, or lies within itself")
            self.places[index] = parent @ _matrix(node)
            waiting += [(child, self.places[index]) for child in reversed(node.get("children", ()))]
        drawn = [index for index in self.places if "mesh" in nodes[index]]
        room.check(sum(self._stated(nodes[index]) for index in drawn))
        parts: list[tuple[ModelData, np.ndarray]] = []
        triangles = 0
        for index in drawn:
            node = nodes[index]
            models = self.mesh(node["mesh"], tuple(node.get("weights", ())), node.get("skin"))
            columns = {name.lower(): document.array(accessor) for name, accessor in _copies(node).items()}
            count = min(map(len, columns.values()), default=1)
            geometry.ANY_ROOM.check(triangles := triangles + count * sum(max(len(each.faces), 100) for each in models))
            for at in range(count):
                copy = _matrix({name: column[at].tolist() for name, column in columns.items()})
                parts += [(each, np.eye(4) if "skin" in node else self.places[index] @ copy) for each in models]
        return geometry.baked(parts)

    def _stated(self, node: _Json) -> int:
        """A node's triangles by its accessors' counts, but for those of strips and fans."""

        def count(accessor: int) -> int:
            return self.document.item("accessors", accessor)["count"]

        return min(map(count, _copies(node).values()), default=1) * sum(
            count(each.get("indices", each["attributes"]["POSITION"])) // 3
            for each in self.document.item("meshes", node["mesh"])["primitives"]
            if "POSITION" in each["attributes"] and each.get("mode", _TRIANGLES) == _TRIANGLES
        )

    def _mesh(self, index: int, weights: tuple[float, ...], skin: int | None) -> list[ModelData]:
        mesh = self.document.item("meshes", index)
        drawn = (each for each in mesh["primitives"] if "POSITION" in each["attributes"])
        return [self._primitive(each, weights or mesh.get("weights", ()), skin) for each in drawn]

    def _primitive(self, given: _Json, weights: tuple[float, ...], skin: int | None) -> ModelData:
        array, attributes = self.document.array, given["attributes"]
        vectors = {name: array(attributes[name]) for name in ("POSITION", "NORMAL") if name in attributes}
        for weight, target in zip(weights, given.get("targets", ()), strict=False):
            for name in vectors.keys() & target.keys() if weight else ():
                vectors[name] = vectors[name] + weight * array(target[name])
        if skin is not None and "JOINTS_0" in attributes:
            moves = self._skin(skin, attributes)
            vectors = {
                name: np.einsum("nij,nj->ni", moves[:, :3, :3], rows) + moves[:, :3, 3] * (name == "POSITION")
                for name, rows in vectors.items()
            }
        points = vectors["POSITION"]
        corners = array(given["indices"])[:, 0].astype(np.int64) if "indices" in given else np.arange(len(points))
        if (mode := given.get("mode", _TRIANGLES)) == _STRIP:
            corners = polygons.strip(corners)
        elif mode == _FAN:
            corners = np.column_stack(np.broadcast_arrays(corners[:1], corners[1:-1], corners[2:]))
        elif mode != _TRIANGLES:
            corners = corners[:0]
        colors = array(attributes["COLOR_0"]) if "COLOR_0" in attributes else None
        alphas = None
        if colors is not None and colors.shape[1] == 4 and "material" in given:
            is_opaque = self._alpha_mode(self.document.item("materials", given["material"])) == "OPAQUE"
            alphas = None if is_opaque or (colors[:, 3] >= 1).all() else np.nan_to_num(colors[:, 3]).clip(0, 1)
        return ModelData(
            points.astype(np.float64) if points.dtype.kind != "f" else points,
            corners.reshape(-1, 3),
            normals=vectors.get("NORMAL"),
            uvs=self._uvs(given),
            colors=None if colors is None else srgb(colors[:, :3]),
            alphas=alphas,
            materials=[self.material(given.get("material"), colors is not None)],
        ).checked()

    def _skin(self, index: int, attributes: _Json) -> np.ndarray:
        """Each vertex's matrix."""
        array, skin = self.document.array, self.document.item("skins", index)
        joints = np.array([self.places[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ array(skin["inverseBindMatrices"])[: len(joints)].reshape(-1, 4, 4).swapaxes(1, 2)
        sets = [name.removeprefix("JOINTS") for name in attributes if name.startswith("JOINTS_")]
        chosen, weights = (np.hstack([array(attributes[name + x]) for x in sets]) for name in ("JOINTS", "WEIGHTS"))
        return sum(
            (joints[each] * share[:, None, None] for each, share in zip(chosen.T, weights.T, strict=True)), np.zeros(1)
        )

    def _uvs(self, given: _Json) -> np.ndarray | None:
        use = _base(self.document.item("materials", given["material"]))[1] if "material" in given else {}
        change = _extension(use, "KHR_texture_transform")
        name = f"TEXCOORD_{change.get('texCoord', use.get('texCoord', 0))}"
        if name not in given["attributes"]:
            return None
        u, v = (self.document.array(given["attributes"][name]) * change.get("scale", 1.0)).T
        moved = (u + 1j * v) * np.exp(-1j * change.get("rotation", 0)) + complex(*change.get("offset", ()))
        return np.column_stack([moved.real, 1 - moved.imag])

    def _image(self, use: _Json) -> Decoded | None:
        if not use:
            return None
        texture = self.document.item("textures", use["index"])
        index = _extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
        if index is None:
            self.companions.note(f"textures[{use['index']}] has no image in PNG, JPEG or WebP")
            return None
        image = self.document.item("images", index)
        data = inline(image["uri"]) if "uri" in image else bytes(self.document.view(image["bufferView"]))
        return self.companions.image(urllib.parse.unquote(image["uri"]) if data is None else f"images[{index}]", data)

    def _sampler(self, use: _Json) -> _Json:
        texture = self.document.item("textures", use["index"]) if use else {}
        index = texture.get("sampler", -1)  # some writers state -1 for none
        return {} if index == -1 else self.document.item("samplers", index)

    def _alpha_mode(self, material: _Json) -> str:
        if (mode := material.get("alphaMode", "OPAQUE")) not in ("OPAQUE", "MASK", "BLEND"):
            raise FormatError(f"{self.document.path}: has the alphaMode {mode!r:.40}; expected OPAQUE, MASK or BLEND")
        return mode

    def _material(self, index: int | None, has_colors: bool) -> Material:
        if index is None:
            return material(1 if has_colors else 0.8)
        given = self.document.item("materials", index)
        (*color, alpha), use = _base(given)
        usual = given.get("pbrMetallicRoughness", {})
        roughness, metal = usual.get("roughnessFactor", 1), usual.get("metallicFactor", 1)
        if (varied := self._image(usual.get("metallicRoughnessTexture", {}))) is not None:
            roughness, metal = varied.color[::4, ::4, 1:].mean(axis=(0, 1)) / 255 * (roughness, metal)
        passed = _extension(given, "KHR_materials_transmission").get("transmissionFactor", 0)
        mode, image, sampler = self._alpha_mode(given), self._image(use), self._sampler(use)
        strength = _extension(given, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
        made = material(
            color,
            None if image is None else image.color,
            None if image is None or mode == "OPAQUE" else image.alpha,
            alpha=1 if mode == "OPAQUE" else alpha,
            specular=(1 - roughness) ** 2,
            shininess=2 / max(roughness, 0.2) ** 4 - 2,
            reflectance=metal * (1 - roughness) ** 2,
            transparency=passed,
            ior=_extension(given, "KHR_materials_ior").get("ior", 1.5),
            emission=0 if "emissiveTexture" in given else np.multiply(given.get("emissiveFactor", 0), strength),
        )
        if not any(color) and mode != "OPAQUE":  # black is meant, in a decal such as a painted shadow
            made["color"] = 0
        made["alpha_cutoff"] = given.get("alphaCutoff", 0.5) if mode == "MASK" else None
        made["wrap"] = [_WRAPS.get(sampler.get(axis, 0), "repeat") for axis in ("wrapS", "wrapT")]
        made["filter"] = "nearest" if sampler.get("magFilter") == _NEAREST else "linear"
        return made
