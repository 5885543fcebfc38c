import numpy as np
import pytest

import vkcompute as vkc
from vkcompute import mesh
from vkcompute.mesh import reference
from vkcompute.mesh._shapes import rough_torus

VERTICES, FACES = rough_torus((20, 30), 0)


@pytest.mark.parametrize("weight", ["area", "angle"])
def test_tiny_and_huge_triangles_side_by_side(device, weight):
    vertices, faces = np.vstack([VERTICES * 1e-8, VERTICES * 1e8]), np.vstack([FACES, FACES + len(VERTICES)])
    normals = mesh.vertex_normals(vertices, faces, weight=weight, device=device)
    np.testing.assert_allclose(normals, reference.vertex_normals(vertices, faces, weight), atol=1e-4)
    shuffled = np.random.default_rng(0).permutation(faces)
    assert np.array_equal(mesh.vertex_normals(vertices, shuffled, weight=weight, device=device), normals)


def test_a_vertex_of_very_many_triangles(device, reopened):
    angles, rim = np.linspace(0, 2 * np.pi, 5001), np.arange(1, 5001)
    vertices = np.vstack([[0, 0, 1], np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])])
    faces = np.tile(np.column_stack([0 * rim, rim, rim + 1]), (20, 1))
    normal = mesh.vertex_normals(vertices, faces, device=reopened(device, binding_bytes=1 << 18))[0]
    np.testing.assert_allclose(normal, [0, 0, 1], atol=1e-4)


def test_what_has_no_normal(device):
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [np.nan, 0, 0], [5, 5, 5]], "f4")
    faces = device.array(np.array([[0, 1, 2], [0, 1, 3], [4, 4, 0], [0, 1, 99], [-1, 0, 1]], "i4"))
    assert mesh.vertex_normals(device.array(vertices), faces).numpy().tolist() == [[0, 0, 1]] * 3 + [[0, 0, 0]] * 2
    assert not mesh.vertex_normals(vertices, FACES[:0], device=device).any()
    assert mesh.vertex_normals(vertices[:0], FACES[:0], device=device).shape == (0, 3)


def test_far_coordinates_keep_their_precision(device):
    far = VERTICES.astype("f8") + np.array([5e5, 4e6, 0])
    np.testing.assert_allclose(
        mesh.vertex_normals(far, FACES, device=device), mesh.vertex_normals(VERTICES, FACES), atol=1e-5
    )
    matrix = np.array([[0.6, -0.8, 0, 1e6], [0.8, 0.6, 0, -7.123], [0, 0, 1, 0], [0, 0, 0, 1]])
    np.testing.assert_allclose(
        mesh.transform(far, matrix, device=device), far @ matrix[:3, :3].T + matrix[:3, 3], atol=1e-6, rtol=0
    )


def test_float32_that_is_moved_far_becomes_float64(device):
    matrix = np.eye(4)
    matrix[:3, 3] = 5e5, 5e6, 100
    moved = mesh.transform(VERTICES, matrix, device=device)
    np.testing.assert_allclose(moved - matrix[:3, 3], VERTICES, atol=1e-6)
    matrix[3, 0] = 1e-9
    expected = (moved + matrix[:3, 3]) / (1 + 1e-9 * moved[:, :1])
    np.testing.assert_allclose(mesh.transform(moved, matrix, device=device), expected, atol=1e-5, rtol=0)


def test_a_projection(device):
    matrix = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 3]])
    moved = mesh.transform(VERTICES, matrix, device=device)
    assert moved.dtype == "f4"
    np.testing.assert_allclose(moved, np.c_[VERTICES[:, :2], np.ones(600)] / (VERTICES[:, 2:] + 3), atol=1e-6)


def test_a_mirrored_mesh_still_faces_outwards(device):
    torus = mesh.Mesh(VERTICES, FACES, mesh.vertex_normals(VERTICES, FACES))
    mirrored = mesh.transform(torus, np.diag([-2, 1, 1, 1]), device=device)
    assert reference.measures(mirrored).volume == pytest.approx(2 * reference.measures(torus).volume)
    np.testing.assert_allclose(mirrored.normals, reference.vertex_normals(mirrored.vertices, mirrored.faces), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: mesh.vertex_normals(VERTICES, FACES + 1), "from 0 to 599, got 1 to 600"),
        (lambda: mesh.vertex_normals(VERTICES, FACES * 1.0), "expected integers"),
        (lambda: mesh.vertex_normals(VERTICES, FACES.reshape(-1, 4)), "expected triangles"),
        (lambda: mesh.vertex_normals(VERTICES, FACES, weight="areas"), "nearest: area"),
        (lambda: mesh.transform(VERTICES, np.eye(3)), "4 by 4"),
        (lambda: mesh.transform(VERTICES, np.zeros((4, 4))), "last row is 0"),
        (lambda: mesh.transform(mesh.Mesh(VERTICES, FACES), np.diag([1, 1, 0, 1])), "three independent axes"),
    ],
)
def test_bad_calls(call, words):
    with pytest.raises(vkc.Error, match=words):
        call()
