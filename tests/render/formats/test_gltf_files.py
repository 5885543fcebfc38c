import base64
import io
import json

import numpy as np
import pytest
import trimesh
from PIL import Image

import vkcompute as vkc
from vkcompute.render import Model

POINTS = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]])
COMPONENTS = {"uint8": 5121, "uint16": 5123, "float32": 5126}


def inline(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


class File(dict):
    """Starts as one triangle."""

    def __init__(self):
        super().__init__(asset={"version": "2.0"}, buffers=[], bufferViews=[], accessors=[], nodes=[{"mesh": 0}])
        self.attributes = {"POSITION": self.add(POINTS)}
        self.primitive = {"attributes": self.attributes, "indices": self.add(np.uint8([[0], [1], [2]]))}
        self["meshes"] = [{"primitives": [self.primitive]}]

    def add(self, rows, **more):
        at, kind = len(self["accessors"]), {1: "SCALAR", 16: "MAT4"}.get(rows.shape[1], f"VEC{rows.shape[1]}")
        self["buffers"].append({"uri": inline(rows.tobytes()), "byteLength": rows.nbytes})
        self["bufferViews"].append({"buffer": at, "byteLength": rows.nbytes})
        form = {"bufferView": at, "count": len(rows), "type": kind, "componentType": COMPONENTS[rows.dtype.name]}
        self["accessors"].append(form | more)
        return at


@pytest.fixture
def file():
    return File()


@pytest.fixture
def opened(load, file):
    return lambda: load("a.gltf", json.dumps(file))


def test_interleaved_buffers(data, areas):
    model = Model.load(data / "models/BoxInterleaved.glb")
    assert len(model.faces) == 12 and (abs(model.vertices) == 0.5).all()
    assert np.allclose(model.normals[model.faces.T], 2 * areas(model))
    assert model.materials[0].color == pytest.approx((0.8, 0, 0)) and not model.materials[0].reflectance


def test_nested_nodes_and_an_embedded_texture_from_trimesh(load, pixels):
    visual = trimesh.visual.TextureVisuals(POINTS[:, :2] * 0.75, image=Image.fromarray(pixels))
    scene, turned = trimesh.Scene(), trimesh.transformations.euler_matrix
    scene.graph.update("arm", matrix=turned(0.1, 0.5, 0.7) @ np.diag([1, 2, 3, 1]))
    mesh = trimesh.Trimesh(POINTS, [[0, 1, 2], [2, 1, 3]], visual=visual)
    scene.add_geometry(mesh, parent_node_name="arm", transform=trimesh.transformations.translation_matrix([4, 5, 6]))
    model = load("a.glb", scene.export(file_type="glb"))
    assert np.allclose(model.vertices[model.faces], scene.dump()[0].triangles)
    assert (model.uvs == visual.uv).all() and (model.materials[0].texture == pixels).all()


def test_a_mirrored_copy_still_faces_its_normals(file, opened, areas):
    file.attributes["NORMAL"] = file.add(np.float32([[0, 0, 1]] * 4))
    quarter = [0.5**0.5, 0, 0, 0.5**0.5]
    file["nodes"] += [
        {"children": [2], "rotation": quarter, "translation": [0, 0, 5]},
        {"mesh": 0, "scale": [-2, 1, 1]},
    ]
    file["nodes"].append({"mesh": 0})
    file["scenes"] = [{"nodes": [0, 1]}]
    model = opened()
    assert np.allclose(model.vertices[4:7], [[0, 0, 5], [-2, 0, 5], [0, 0, 6]])
    assert np.allclose(areas(model), [[0, 0, 0.5], [0, -1, 0]])
    assert np.allclose(model.normals[model.faces[:, 0]], [[0, 0, 1], [0, -1, 0]])


def test_parts_with_different_attributes_and_modes(file, opened, areas):
    more = {"NORMAL": file.add(np.float32([[0, 0.6, 0.8]] * 4))}
    more["COLOR_0"] = file.add(np.uint16([[65535, 32768, 0, 65535]] * 4), normalized=True)
    file["meshes"][0]["primitives"] += [
        {"attributes": file.attributes | more, "mode": 5},
        {"attributes": file.attributes, "mode": 6, "indices": file.add(np.uint16([[0], [1], [3], [2]]))},
        {"attributes": file.attributes, "mode": 1},
    ]
    model = opened()
    assert areas(model)[:, 2].tolist() == [0.5] * 5
    assert model.normals[model.faces[:, 0], 2] == pytest.approx([1, 0.8, 0.8, 1, 1])
    assert model.colors[model.faces[:2, 0]].tolist() == [[255, 255, 255], [255, 188, 0]]


def test_a_sparse_morph_target_and_a_skin(file, opened):
    change = {"count": 1, "indices": {"bufferView": file.add(np.uint8([[1]])), "componentType": 5121}}
    change["values"] = {"bufferView": file.add(np.float32([[4, 0, 0]]))}
    file.primitive["targets"] = [{"POSITION": file.add(0 * POINTS, sparse=change)}]
    del file["accessors"][-1]["bufferView"]
    file["meshes"][0]["weights"] = [0.5]
    file.attributes["JOINTS_0"] = file.add(np.uint8([[0, 1, 0, 0]] * 4))
    file.attributes["WEIGHTS_0"] = file.add(np.float32([[1, 0, 0, 0], [1, 0, 0, 0], [0.5, 0.5, 0, 0], [1, 0, 0, 0]]))
    binds = np.tile(np.eye(4, dtype=np.float32).reshape(-1), (2, 1))
    binds[1, 14] = -2
    file["skins"] = [{"joints": [1, 2], "inverseBindMatrices": file.add(binds)}]
    file["nodes"] = [{"mesh": 0, "skin": 0, "translation": [9, 9, 9]}, {}, {"translation": [0, 0, 8]}]
    assert opened().vertices[:3].tolist() == [[0, 0, 0], [3, 0, 0], [0, 1, 3]]


def test_instances(file, opened):
    copies = {"TRANSLATION": file.add(np.float32([[0, 0, 1], [0, 0, 2]]))}
    file["nodes"][0] |= {"scale": [1, 1, 2], "extensions": {"EXT_mesh_gpu_instancing": {"attributes": copies}}}
    assert opened().vertices[:, 2].tolist() == [2] * 4 + [4] * 4


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"color": (1, 1, 1), "reflectance": 0, "specular": 0}),
        ({"pbrMetallicRoughness": {"roughnessFactor": 0}}, {"reflectance": 1}),
        ({"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 0.25]}}, {"color": (1, 0, 0), "transparency": 0}),
        (
            {"pbrMetallicRoughness": {"baseColorFactor": [1, 0, 0, 0.25]}, "alphaMode": "BLEND"},
            {"alpha": 0.25, "alpha_cutoff": None, "transparency": 0},
        ),
        (
            {"extensions": {"KHR_materials_transmission": {"transmissionFactor": 1}, "KHR_materials_ior": {"ior": 2}}},
            {"transparency": 1, "ior": 2},
        ),
        (
            {"emissiveFactor": [1, 0.5, 0], "extensions": {"KHR_materials_emissive_strength": {"emissiveStrength": 4}}},
            {"emission": (4, 2, 0)},
        ),
    ],
)
def test_materials(file, opened, given, expected):
    file["materials"], file.primitive["material"] = [given], 0
    (material,) = opened().materials
    assert {name: getattr(material, name) for name in expected} == expected


def test_files_beside_it_and_a_moved_texture(file, opened, write, png, pixels):
    change = {"offset": [0.25, 0.5], "scale": [2, 3], "rotation": np.pi / 2}
    use = {"index": 0, "texCoord": 1, "extensions": {"KHR_texture_transform": change}}
    file |= {"materials": [{"pbrMetallicRoughness": {"baseColorTexture": use}}], "textures": [{"source": 0}]}
    file["images"], file.primitive["material"], file["buffers"][0]["uri"] = [{"uri": "a%20%C3%A9.png"}], 0, "a.bin"
    file.attributes["TEXCOORD_1"] = file.add(POINTS[:, :2])
    with pytest.raises(vkc.MissingFileError, match=r"a\.gltf: needs .*a\.bin: no such file"):
        opened()
    write("a.bin", POINTS.tobytes())
    with pytest.warns(UserWarning, match="a é.png: no such file"):
        assert opened().materials[0].texture is None
    write("a é.png", png)
    model = opened()
    assert (model.materials[0].texture == pixels).all()
    assert np.allclose(model.uvs[:3], [[0.25, 0.5], [0.25, 2.5], [3.25, 0.5]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(asset={"version": "1.0"}), "only glTF 2"),
        (lambda file: file.update(extensionsRequired=["KHR_draco_mesh_compression"]), "needs the extension KHR_draco"),
        (lambda file: file.update(scenes=[{"nodes": [0]}], nodes=[{"children": [0]}]), "lies within itself"),
        (lambda file: file["nodes"][0].update(mesh=-1), r"refers to meshes\[-1\]"),
        (lambda file: file["accessors"][0].update(count=5), "passes the end"),
        (lambda file: file["accessors"][0].update(count=2), "expected indices from 0 to 1"),
        (lambda file: file["accessors"][0].update(count=10**12), "limit"),
        (lambda file: file["accessors"][0].pop("type"), "lacks 'type'"),
        (lambda file: file.primitive.update(mode=0), "vkcompute reconstruct"),
    ],
)
def test_what_cannot_be_read_is_refused(file, opened, change, message):
    change(file)
    with pytest.raises(vkc.Error, match=rf"a\.gltf: .*{message}"):
        opened()


def textured(file, image, **material):
    base = {"baseColorTexture": {"index": 0}, "baseColorFactor": [1, 1, 1, 0.5]}
    file |= {"materials": [{"pbrMetallicRoughness": base, **material}], "images": [{"uri": inline(image)}]}
    file["textures"], file.primitive["material"] = [{"source": 0}], 0
    file.attributes["TEXCOORD_0"] = file.add(POINTS[:, :2])


@pytest.mark.parametrize(
    ("given", "cutoff"),
    [({"alphaMode": "MASK"}, 0.5), ({"alphaMode": "MASK", "alphaCutoff": 0}, 0), ({"alphaMode": "BLEND"}, None)],
)
def test_alpha_comes_from_the_factor_the_texture_and_the_vertices(file, opened, leaf_png, given, cutoff):
    """A second part has neither normals nor colours, and so is rebuilt and filled in."""
    textured(file, leaf_png, **given)
    other = {"POSITION": file.attributes["POSITION"], "NORMAL": file.add(np.float32([[0, 0, 1]] * 4))}
    file["meshes"][0]["primitives"].append({"attributes": other, "indices": file.primitive["indices"]})
    file.attributes["COLOR_0"] = file.add(np.uint8([[255, 255, 255, 51 * at] for at in range(4)]), normalized=True)
    model = opened()
    leaf = model.materials[0]
    assert (leaf.alpha, leaf.alpha_texture.tolist(), leaf.alpha_cutoff, leaf.transparency) == (
        0.5,
        [[0, 204]],
        cutoff,
        0,
    )
    np.testing.assert_allclose(model.alphas[model.faces], [[0, 0.2, 0.4], [1, 1, 1]], atol=1e-6)


def test_opaque_ignores_every_alpha_and_an_unknown_mode_is_refused(file, opened, leaf_png):
    textured(file, leaf_png, alphaCutoff=2)
    file.attributes["COLOR_0"] = file.add(np.float32([[1, 1, 1, 0]] * 4))
    model = opened()
    (solid,) = model.materials
    assert (solid.alpha, solid.alpha_texture, solid.alpha_cutoff, model.alphas) == (1, None, None, None)
    assert solid.texture.tolist() == [[[255, 0, 0], [0, 255, 0]]]
    file["materials"][0]["alphaMode"] = "mask"
    with pytest.raises(vkc.FormatError, match="alphaMode 'mask'; expected OPAQUE, MASK or BLEND"):
        opened()


@pytest.mark.parametrize(
    ("pixels", "mode", "options", "expected"),
    [
        (np.uint8([[[9, 0], [9, 77]]]), "LA", {}, [0, 77]),
        (np.uint8([[0, 1]]), "P", {"transparency": bytes([0, 77])}, [0, 77]),
        (np.uint8([[0, 1]]), "P", {"transparency": 1}, [255, 0]),
        (np.uint8([[5, 6]]), "L", {"transparency": 5}, [0, 255]),
        (np.uint16([[500, 600]]), "I;16", {"transparency": 600}, [255, 0]),
        (np.uint8([[[1, 2, 3], [1, 2, 4]]]), "RGB", {"transparency": (1, 2, 3)}, [0, 255]),
    ],
)
def test_each_way_in_which_a_png_is_transparent(file, opened, pixels, mode, options, expected):
    image = Image.fromarray(pixels)
    if mode == "P":
        image.putpalette([255, 0, 0, 0, 255, 0])
    image.save(saved := io.BytesIO(), "PNG", **options)
    textured(file, saved.getvalue(), alphaMode="BLEND")
    assert image.mode == mode and opened().materials[0].alpha_texture.tolist() == [expected]


def test_samplers(file, opened, leaf_png):
    textured(file, leaf_png)
    file["textures"][0]["sampler"], file["samplers"] = 0, [{"wrapS": 33071, "wrapT": 33648, "magFilter": 9728}]
    (material,) = opened().materials
    assert (material.wrap, material.filter) == (("clamp", "mirror"), "nearest")


def test_a_sampler_of_minus_one_is_the_default(file, opened, leaf_png):
    textured(file, leaf_png)
    file["textures"][0]["sampler"] = -1
    (material,) = opened().materials
    assert material.texture is not None and (material.wrap, material.filter) == (("repeat", "repeat"), "linear")


def test_khronos_test_of_alpha_modes_shows_no_red(data, one_device):
    """Its red crosses and arrows are what a wrong renderer uncovers, and its green ticks what a right one does."""
    scene = vkc.render.Scene.load(data / "models/AlphaBlendModeTest.glb")
    scene.camera.fov /= 3
    red, green, blue = vkc.render.render(scene, 480, 140).astype(int).T
    assert (green > 2 * np.maximum(red, blue) + 20).sum() > 10
    assert not (red > 2 * np.maximum(green, blue) + 20).any()
