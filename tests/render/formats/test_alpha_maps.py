"""Alpha in MTL files and scene files."""

import numpy as np
import pytest
from PIL import Image

import vkcompute as vkc
from vkcompute.render import Material, Scene

OBJ = "mtllib a.mtl\nusemtl leaf\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"


@pytest.fixture
def opened(load, write, tmp_path, leaf_png):
    write("leaf.png", leaf_png)
    Image.fromarray(np.uint8([[10, 200]])).save(tmp_path / "grey.png")

    def opened(lines, obj=OBJ):
        write("a.mtl", f"newmtl leaf\n{lines}\n")
        return load("a.obj", obj)

    return opened


@pytest.mark.parametrize(
    ("lines", "alphas", "alpha"),
    [
        ("map_Kd leaf.png", None, 1),
        ("map_Kd leaf.png\nmap_d leaf.png", [[0, 204]], 1),
        ("map_d grey.png\nmap_Kd leaf.png\nd 0.5", [[10, 200]], 0.5),
        ("map_Kd grey.png\nmap_d grey.png", None, 1),
        ("map_d leaf.png", [[0, 204]], 1),
        ("map_d -imfchan r leaf.png", [[255, 0]], 1),
        ("map_Kd grey.png\nmap_d -imfchan l grey.png", [[10, 200]], 1),
    ],
)
def test_map_d(opened, lines, alphas, alpha):
    (material,) = opened(lines).materials
    found = None if material.alpha_texture is None else material.alpha_texture.tolist()
    assert (found, material.alpha, material.transparency) == (alphas, alpha, 0)


def test_map_d_is_placed_and_what_cannot_be_is_told(opened):
    model = opened("map_d -s 2 3 -clamp on grey.png")
    assert model.uvs.tolist() == [[0, 0], [2, 0], [0, 3]] and model.materials[0].wrap == ("clamp", "clamp")
    with pytest.warns(UserWarning, match="placed by the -s and -o of map_Kd"):
        opened("map_d -s 2 3 grey.png\nmap_Kd leaf.png")
    with pytest.warns(UserWarning, match=r"lost\.png: no such file"):
        assert opened("map_d lost.png").materials[0].alpha_texture is None
    with pytest.warns(UserWarning, match="no coordinates"):
        assert opened("map_d grey.png", OBJ.replace("1/1 2/2 3/3", "1 2 3")).materials[0].alpha_texture is None


def test_a_scene_file_asks_for_alpha_by_name(write, leaf_png):
    def material(keys):
        path = write("a.cfg", f'objects = ({{ shape = "plane"; material = {{ texture = "leaf.png"; {keys} }}; }});')
        return Scene.load(path).objects[0].material

    leaf = write("leaf.png", leaf_png)
    assert material("").alpha_texture is None
    cut = material('alpha_texture = "leaf.png"; alpha = 0.5; alpha_cutoff = 0.2; wrap = ["clamp", "mirror"];')
    assert (cut.alpha, cut.alpha_cutoff, cut.wrap) == (0.5, 0.2, ("clamp", "mirror"))
    assert cut.alpha_texture.tolist() == Material(alpha_texture=leaf).alpha_texture.tolist() == [[0, 204]]
    with pytest.raises(vkc.MissingFileError, match=r"line 1: .*alpha_texture: .*lost\.png"):
        material('alpha_texture = "lost.png";')
