import copy

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import vkcompute as vkc
from vkcompute.render import Camera, Light, Material, Model, Object, Renderer, Scene, render
from vkcompute.render._keyframes import value_at
from vkcompute.render._parts import matrices

BOX = Model.shape("box")


def test_an_object_is_scaled_then_turned_then_moved():
    own = np.vstack([np.random.default_rng(0).normal(size=(3, 4)), [0, 0, 0, 1]])
    part = Object(BOX, translate=(1, 2, 3), rotate=(10, 20, 30), scale=(2, 3, -4), matrix=own)
    expected = np.eye(4)
    expected[:3] = np.c_[Rotation.from_euler("xyz", [10, 20, 30], degrees=True).as_matrix() * (2, 3, -4), (1, 2, 3)]
    np.testing.assert_allclose(matrices([part], 0)[0], expected @ own, atol=1e-12)


def test_keyframes_are_per_value_and_hold_at_the_ends():
    keys = [{"time": 5, "scale": 4, "ease": "smooth"}, {"time": 1, "scale": 2}, {"time": 2, "rotate": (0, 9, 0)}]
    part = Object(BOX, translate=(7, 0, 0), keyframes=[*keys, {"time": 4, "rotate": (0, 1, 0)}])
    assert [value_at(part, "scale", time)[0] for time in (0, 1, 2, 3, 9)] == [2, 2, 2.3125, 3, 4]
    assert (value_at(part, "rotate", 2.5)[1], value_at(part, "translate", 3)[0], Scene([part]).duration) == (7, 7, 5)


def test_a_frame_at_a_time_is_the_scene_with_those_values():
    def scene(camera, light, part):
        return Scene([Object(BOX, **part)], Camera(**camera), [Light(**light)])

    def halfway(name, start, end):
        return {name: start, "keyframes": [{"time": 0, name: start}, {"time": 2, name: end}]}

    moving = scene(
        halfway("position", (0, 0, 6), (4, 2, 6)), halfway("position", (0, 9, 0), (0, 9, 8)), halfway("scale", 1, 2)
    )
    still = scene({"position": (2, 1, 6)}, {"position": (0, 9, 4)}, {"scale": 1.5})
    np.testing.assert_array_equal(render(moving, 24, 16, time=1), render(still, 24, 16))


@pytest.mark.parametrize("scale, shift", [(1e-4, 0), (1, 5e6), (1e5, 0)])
def test_a_bare_mesh_is_framed_and_lit(scale, shift):
    mesh = vkc.mesh.Mesh(BOX.vertices.astype(float) * (3, 1, 1) * scale + shift, BOX.faces)
    renderer = Renderer(Scene([mesh]))
    seen = renderer.layers(40, 40).object_id >= 0
    assert seen.any(axis=0).sum() > 28
    assert not seen[[0, -1]].any() and not seen[:, [0, -1]].any()
    assert renderer.frame(40, 40)[seen].min() > 100


def test_worked_out_normals_are_smooth_but_keep_creases():
    points, inverse = np.unique(BOX.vertices, axis=0, return_inverse=True)
    layers = Renderer(Scene([Model(points, inverse.reshape(-1)[BOX.faces])])).layers(30, 30)
    assert len(np.unique(layers.normal[layers.face >= 0].round(4) + 0, axis=0)) == 3
    ball = Model.shape("sphere")
    scene = Scene([Model(ball.vertices, ball.faces)], Camera((0.3, 0.2, 300), fov=0.005 * 2))
    assert len(np.unique(Renderer(scene).layers(20, 20).normal[..., 0])) > 100


def test_arrays_cannot_change_unnoticed():
    points = np.eye(3)
    model = Model(points, [[0, 1, 2]])
    points[:] = 0
    assert model.vertices.any()
    with pytest.raises(ValueError, match="read-only"):
        model.vertices[0] = 1


def grown(model, **changes):
    renderer = Renderer(Scene([model]))
    renderer.frame(1, 1)
    for name, value in changes.items():
        setattr(model, name, value)
    renderer.frame(1, 1)


def triangle(**options):
    return Model(np.eye(3), [[0, 1, 2]], **options)


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: Material((255, 0, 0)), "Material: color: expected red, green and blue from 0 to 1"),
        (lambda: Material(texture=np.full((2, 2), 9.0)), "texture: expected floats from 0 to 1"),
        (lambda: setattr(Material(), "colour", 1), r"has no 'colour'.*nearest: color"),
        (lambda: Camera((0, 0, 0)), "position and target are both"),
        (lambda: Camera((0, 0, 1), fov=180), "fov: expected 0.01 to 179"),
        (lambda: Light(), "either a position or a direction, got neither"),
        (lambda: Light((0, 1, 0), keyframes=[{"time": 0, "direction": (1, 0, 0)}]), "got both"),
        (lambda: Object("box"), "model: expected a Model"),
        (lambda: Object(BOX, keyframes=[{"time": 0, "rotation": 1}]), r"keyframes\[0\].*nearest: rotate"),
        (lambda: Object(BOX, keyframes=[{"time": 1, "scale": 1}] * 2), "scale is given twice for the time 1"),
        (lambda: Object(BOX, matrix=np.ones((4, 4))), "last row"),
        (lambda: Scene(lights=[Light((0, 1, 0))] * 65), "at most 64"),
        (lambda: triangle(uvs=np.zeros((2, 2))), "uvs: expected one for each of 3 vertices, got 2"),
        (lambda: triangle(face_materials=[1]), "face_materials: expected indices from 0 to 0"),
        (lambda: grown(triangle(), vertices=np.eye(3)[:2]), "faces: expected indices from 0 to 1"),
        (lambda: grown(triangle(normals=np.eye(3)), vertices=np.ones((4, 3))), "normals: expected one for each of 4"),
        (lambda: grown(triangle(materials=[Material()] * 2, face_materials=[1]), materials=[]), "face_materials"),
        (lambda: grown(triangle(materials=[Material(texture=[[1.0]])])), "has no uvs"),
        (lambda: render("room.cfg"), "expected a Scene"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(vkc.Error, match=message):
        mistake()


def test_copies_appended_models_and_textures_by_name(tmp_path):
    assert not copy.deepcopy(BOX).vertices.flags.writeable
    (scene := Scene()).objects.append(BOX)
    assert Renderer(scene).pick(0, 0, 1, 1).object_id == 0
    Image.new("RGB", (3, 2), (9, 8, 7)).save(tmp_path / "a.png")
    assert (Material(texture=tmp_path / "a.png").texture == np.full((2, 3, 3), (9, 8, 7))).all()
    (tmp_path / "a.cfg").write_text('objects = ({shape = "sphere"; smooth = false;}, {shape = "sphere";});')
    assert [part.model.normals is None for part in Scene.load(tmp_path / "a.cfg").objects] == [True, False]
