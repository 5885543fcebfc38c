import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import Model

VOLUMES = {
    "sphere": 4 / 3 * np.pi,
    "box": 8,
    "cylinder": 2 * np.pi,
    "cone": 2 / 3 * np.pi,
    "torus": 2 * np.pi**2 * 0.7 * 0.3**2,
    "knot": np.pi * 0.15**2 * 9.038,  # the tube's section times the line's length
}


@pytest.mark.parametrize("name", VOLUMES)
def test_a_solid_is_closed_to_the_bit_and_has_its_volume(name):
    model = Model.shape(name)
    faces = np.unique(model.vertices.view(np.uint32), axis=0, return_inverse=True)[1].reshape(-1)[model.faces]
    edges = list(zip(faces.flat, np.roll(faces, 1, axis=1).flat, strict=True))
    assert len(set(edges)) == len(edges)
    assert set(edges) == {edge[::-1] for edge in edges}
    assert np.linalg.det(model.vertices[model.faces]).sum() / 6 == pytest.approx(VOLUMES[name], rel=0.01)


@pytest.mark.parametrize("name", [*VOLUMES, "plane"])
def test_normals_face_outwards_and_textures_are_not_mirrored(name):
    model = Model.shape(name)
    a, b, c = model.vertices[model.faces.T]
    flat = np.cross(b - a, c - a)
    assert ((model.normals[model.faces.T] * flat).sum(axis=2) > 0.98 * np.linalg.norm(flat, axis=1)).all()
    assert np.allclose(np.linalg.norm(model.normals, axis=1), 1)
    assert (np.linalg.det(np.diff(model.uvs[model.faces], axis=1)) > 0).all()
    assert (model.uvs.min(), model.uvs.max(), abs(model.vertices).max()) == (0, 1, 1)


def test_the_plane_lies_at_zero_and_faces_up():
    plane = Model.shape("plane")
    assert not plane.vertices[:, 1].any()
    assert (plane.normals == (0, 1, 0)).all()


def test_an_unknown_shape_gets_the_nearest_name():
    with pytest.raises(vkc.ArgumentError, match="nearest: sphere"):
        Model.shape("spere")
