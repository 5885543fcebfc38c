"""A model that the device could not draw is refused before it is decoded."""

import json

import pytest

import vkcompute as vkc
from vkcompute.formats.meshes import geometry
from vkcompute.render._model import read_model
from vkcompute.render._tree import Forest
from vkcompute.render.io import read_scene, room_on

PLY = "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
PLY += "element face {}\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1 0\n"
THREE = geometry.Room(3)


def gltf(corners, *nodes):
    """Its buffer is not there."""
    accessors = [{"bufferView": 0, "count": count, "type": "VEC3", "componentType": 5126} for count in (corners, 2)]
    meshes = [{"primitives": [{"attributes": {"POSITION": 0}}, {"attributes": {"POSITION": 0}, "mode": 1}]}]
    return json.dumps({"asset": {"version": "2.0"}, "accessors": accessors, "meshes": meshes, "nodes": nodes})


TWICE = {"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 1}}}}
FOUR = {  # triangles, in files that could not be decoded
    "a.ply": PLY.format(4) + "no numbers\n" * 4,
    "a.stl": "solid\n" + "endloop\n" * 4,
    "a.obj": "v 0 0 0\n" + "f 5 6 7 8\n" * 2,
    "nodes.gltf": gltf(6, {"mesh": 0}, {"mesh": 0}),
    "copies.gltf": gltf(6, TWICE),
}


@pytest.mark.parametrize("name", FOUR)
def test_the_count_comes_first(write, name):
    with pytest.raises(vkc.FormatError, match=f"{name}: has 4 triangles or more, and the limit is 3"):
        read_model(write(name, FOUR[name]), THREE)


def test_binary_stl_is_not_welded_first(write, monkeypatch):
    monkeypatch.delattr(geometry, "welded")
    with pytest.raises(vkc.FormatError, match="has 4 triangles"):
        read_model(write("a.stl", bytes(80) + b"\4\0\0\0" + bytes(200)), THREE)


def test_polygons_count_as_their_triangles(write):
    assert len(read_model(write("a.ply", PLY.format(3) + "3 0 1 2\n" * 3), THREE).faces) == 3
    with pytest.raises(vkc.FormatError, match="has 4 triangles"):
        read_model(write("b.ply", PLY.format(2) + "4 0 1 2 2\n" * 2), THREE)


def test_a_count_that_the_file_cannot_hold_is_damage(write):
    with pytest.raises(vkc.FormatError, match="cut short"):
        read_model(write("a.ply", PLY.format(10**9) + "3 0 1 2\n"), THREE)


def test_a_scene_names_the_line(write):
    write("a.ply", FOUR["a.ply"])
    with pytest.raises(vkc.FormatError, match=r"a.cfg, line 2: objects\[0\].model: .*a.ply: has 4 triangles"):
        read_scene(write("a.cfg", 'objects = (\n{ model = "a.ply"; });'), room=THREE)


@pytest.mark.parametrize("binding", [1 << 16, (1 << 17) - 4])
def test_the_room_is_what_a_tree_fits(reopened, one_device, binding):
    small = reopened(one_device, binding_bytes=binding)
    assert room_on([small]).most == 1024 and room_on([small, one_device]) == room_on([one_device])
    Forest(small, [1024], "the scene")
    with pytest.raises(vkc.ArgumentError, match="binds at most"):
        Forest(small, [1025], "the scene")


def test_the_command_takes_the_limit_of_its_device(write, command, tmp_path, one_device):
    most = room_on([one_device]).most
    status, _, errors = command("render", write("a.gltf", gltf(3 * most + 3, {"mesh": 0})), tmp_path / "a.png")
    assert status == 2 and f"the limit on {one_device.id} is {most:,}" in errors
