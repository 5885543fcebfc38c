"""Numbers near and beyond the ends of float32's range give the right answer, or a refusal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vkcompute as vkc
from vkcompute import mesh
from vkcompute.mesh import reference
from vkcompute.mesh._shapes import rough_torus, sphere

pytestmark = pytest.mark.filterwarnings("error")

# With so few digits, these are exact in float32 even at a scale of 2**-140.
BALL = np.round(sphere((12, 13, 14), 0).astype("f8") * 16) / 16
VERTICES, FACES = rough_torus((20, 30), 0)
VERTICES = np.round(VERTICES.astype("f8") * 256) / 256

NARROW = [2.0**-140, 2.0**-122, 2.0**-70, 2.0**70, 2.0**120]
WIDE = [2.0**-900, 2.0**-166, 2.0**-140, 2.0**130, 2.0**664]
EVERY_FORM = pytest.mark.parametrize(
    ("form", "scale"),
    [(form, scale) for form in ("float32", "device") for scale in NARROW] + [("float64", scale) for scale in WIDE],
)


def given(values, form, device):
    return device.array(values.astype("f4")) if form == "device" else values.astype(form)


def unscaled(values, scale):
    return np.asarray(values).astype("f8") / scale


@EVERY_FORM
def test_the_values_of_a_volume(device, form, scale):
    for level, inside in ((0.0, "above"), (0.0, "below"), (0.3, "above"), (-0.5, "below")):
        expected = mesh.marching_cubes(BALL, level, inside=inside, device=device)
        found = mesh.marching_cubes(given(BALL * scale, form, device), level * scale, inside=inside, device=device)
        assert np.array_equal(found.faces, expected.faces)
        assert_allclose(found.vertices, expected.vertices, atol=1e-5)
        assert_allclose(found.normals, expected.normals, atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("level", [1e-42, 1e-50])
def test_a_level_just_above_zero_has_the_zeros_below_it(device, dtype, level):
    mask = (BALL > 0).astype(dtype)
    for inside in ("above", "below"):
        found, expected = (mesh.marching_cubes(mask, each, inside=inside, device=device) for each in (level, 1e-9))
        assert np.array_equal(found.faces, expected.faces) and np.array_equal(found.vertices, expected.vertices)


def test_values_whose_differences_overflow_float64(one_device):
    found, expected = (mesh.marching_cubes(np.sign(BALL) * size, size / 2) for size in (1.7e308, 1))
    assert_allclose(found.vertices, expected.vertices, atol=1e-5)


@pytest.mark.parametrize("spacing", [1e-30, 1e30, (1, 1e-7, 1e5)])
def test_a_spacing_within_float32(device, spacing):
    found, expected = (mesh.marching_cubes(BALL, 0.3, each, device=device) for each in (spacing, 1))
    assert_allclose(unscaled(found.vertices, spacing), expected.vertices, atol=1e-5)
    assert_allclose(found.normals, reference.unit(unscaled(expected.normals, spacing)), atol=1e-4)


def test_an_origin_beyond_float32(one_device):
    found = mesh.marching_cubes(BALL, 0.3, 1e36, 1e39)
    assert_allclose((found.vertices - 1e39) / 1e36, mesh.marching_cubes(BALL, 0.3).vertices, atol=1e-5)
    with pytest.raises(vkc.ArgumentError, match="at the origin"):
        mesh.marching_cubes(one_device.array(BALL.astype("f4")), 0.3, 1e36, 1e39)


@EVERY_FORM
def test_normalize(device, form, scale):
    found = mesh.normalize(given(BALL * scale, form, device), device=device)
    assert_allclose(found, (BALL - BALL.min()) / np.ptp(BALL), atol=1e-6)


@EVERY_FORM
def test_vertex_normals(device, form, scale):
    for weight, tolerance in (("area", 1e-5), ("angle", 1e-3)):
        found = mesh.vertex_normals(given(VERTICES * scale, form, device), FACES, weight=weight, device=device)
        assert_allclose(found, reference.vertex_normals(VERTICES, FACES, weight), atol=tolerance)


def test_normals_of_triangles_at_both_ends_of_float32(device):
    vertices = np.vstack([VERTICES * NARROW[0], VERTICES * NARROW[-1]]).astype("f4")
    found = mesh.vertex_normals(vertices, np.vstack([FACES, FACES + len(VERTICES)]), device=device)
    assert_allclose(found, np.tile(reference.vertex_normals(VERTICES, FACES), (2, 1)), atol=1e-5)


@EVERY_FORM
def test_voxelize(device, form, scale):
    for bounds in (None, np.array([[-1, -2, -0.25], [1, 2, 0.25]])):
        expected = mesh.voxelize(VERTICES, 13, bounds=bounds, device=device)
        scaled_bounds = None if bounds is None else bounds * scale
        found = mesh.voxelize(given(VERTICES * scale, form, device), 13, bounds=scaled_bounds, device=device)
        # A point on a cell's wall may count on either side of it.
        assert np.abs(np.asarray(found.values, int) - expected.values).sum() <= 30
        assert np.asarray(found.values).sum() == expected.values.sum() and found.dropped_points == 0
        assert_allclose(unscaled([found.origin, found.spacing], scale), [expected.origin, expected.spacing])


def test_a_point_beyond_float32_is_not_taken_for_infinite(one_device):
    points = np.vstack([VERTICES, [1e50, 0, 0]])
    whole, part = mesh.voxelize(points, 8), mesh.voxelize(points, 8, bounds=[[-2] * 3, [2] * 3])
    assert (whole.values.sum(), whole.dropped_points, part.values.sum(), part.dropped_points) == (601, 0, 600, 0)


@EVERY_FORM
def test_distance_field(device, form, scale):
    points = given(VERTICES * scale, form, device)
    for reach in (0.25, np.inf):
        if 1e-33 < scale < 1e37:
            found = mesh.distance_field(points, 13, reach * scale, device=device)
            assert_allclose(unscaled(found, scale), mesh.distance_field(VERTICES, 13, reach, device=device), atol=1e-6)
        else:
            with pytest.raises(vkc.ArgumentError, match="float32 cannot hold"):
                mesh.distance_field(points, 13, reach * scale, device=device)


TURN = np.array([[0, 2, 0.5, 3], [1, 0, 0, -1], [0.25, 0, 1.5, 0], [0, 0, 0, 1]])
TURNED = VERTICES @ TURN[:3, :3].T + TURN[:3, 3]


@EVERY_FORM
def test_transform_of_scaled_points_and_normals(device, form, scale):
    matrix = TURN.copy()
    matrix[:3, 3] *= scale
    vertices = given(VERTICES * scale, form, device)
    found = mesh.transform(mesh.Mesh(vertices, FACES, vertices), matrix, device=device)
    is_rounded = form == "device" and scale == NARROW[0]  # to float32's least step
    assert_allclose(unscaled(found.vertices, scale), TURNED, atol=2.0**-9 if is_rounded else 1e-5)
    assert_allclose(found.normals, reference.unit(VERTICES @ np.linalg.inv(TURN[:3, :3])), atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [1e-200, 1e-50, 1e-42, 1e30, 1e50, 1e200])
def test_transform_by_a_scaled_matrix(device, dtype, scale):
    points, scaling = VERTICES.astype(dtype), np.diag([scale, scale, scale, 1])
    found = mesh.transform(points, scaling @ TURN, device=device)
    assert_allclose(unscaled(found, scale), TURNED, atol=1e-5)
    assert_allclose(mesh.transform(found, np.linalg.inv(scaling), device=device), TURNED, atol=1e-5)
    assert_allclose(mesh.transform(points, scale * TURN, device=device), TURNED, atol=1e-5)  # the same projection


def test_transform_that_scales_one_axis_out_of_range(one_device):
    assert_allclose(unscaled(mesh.transform(VERTICES, np.diag([1e-50, 1, 1, 1])), [1e-50, 1, 1]), VERTICES, atol=1e-6)


SCAN = reference.unit(np.random.default_rng(3000).normal(size=(3000, 3)))


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 2.0**-130), ("f4", 2.0**127), ("f8", 2.0**-900), ("f8", 2.0**664)])
@pytest.mark.parametrize("method", ["poisson", "distance"])
def test_reconstruct(one_device, dtype, scale, method):
    points, level = (SCAN * scale).astype(dtype), 0.2 if method == "distance" else None
    expected = mesh.reconstruct(unscaled(points, scale), 32, normals=SCAN, method=method, level=level)
    found = mesh.reconstruct(points, 32, normals=points, method=method, level=level and level * scale)
    assert_allclose(unscaled(found.vertices, scale), expected.vertices, atol=1e-4)
    assert_allclose(unscaled(found.point_distances, scale), expected.point_distances, atol=1e-4)


@pytest.mark.parametrize("length", [1e-200, 1e-42, 1e30])
def test_given_normals_of_any_length_are_used(one_device, length):
    """Only they show a sealed cavity."""
    found = mesh.reconstruct(np.vstack([SCAN, SCAN / 2]), 32, normals=np.vstack([SCAN, -SCAN]) * length)
    assert reference.measures(found).volume == pytest.approx(7 / 6 * np.pi, rel=0.02)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda on: mesh.marching_cubes(BALL, 0, 1e200), "spacing: float32 cannot hold"),
        (lambda on: mesh.marching_cubes(BALL, 0, (1e-20, 1, 1e20)), "spacing: float32 cannot hold"),
        (lambda on: mesh.marching_cubes(BALL, 0, affine=np.diag([1e-200] * 3 + [1])), "spacing: float32 cannot hold"),
        (lambda on: mesh.marching_cubes(BALL, 0, 1, 1e50), "not even float64"),
        (lambda on: mesh.voxelize(VERTICES * 1e308, 8), "float64 cannot hold the cells"),
        (lambda on: mesh.distance_field(VERTICES, 8, 1e-50), "max_distance: float32 cannot hold"),
        (lambda on: mesh.distance_field(VERTICES + 1e30, 8, bounds=[[0] * 3, [1] * 3]), "distances of 1e"),
        (lambda on: mesh.vertex_normals(np.vstack([VERTICES, [1e200] * 3]), FACES), "more than float32 can span"),
        (lambda on: mesh.transform(on(VERTICES), np.diag([1e-50] * 3 + [1])), "beyond float32's range"),
        (lambda on: mesh.transform(VERTICES * 1e200, np.diag([1e200] * 3 + [1])), "beyond float64's range"),
        (lambda on: mesh.reconstruct(on(SCAN * 1e-39), 32), "too small or too large"),
        (lambda on: mesh.reconstruct(SCAN * 1e308, 32), "another unit"),
        (lambda on: mesh.reconstruct(SCAN, 32, method="distance", level=1e50), "times the size of the cloud"),
    ],
)
def test_what_cannot_be_held_is_refused(one_device, call, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        call(lambda points: one_device.array(points.astype("f4")))


@pytest.mark.parametrize("scale", [1e-200, 1e-50, 1e200])
def test_files_of_a_mesh_beyond_float32(tmp_path, scale):
    triangle = mesh.Mesh(np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]]) * scale, np.array([[0, 1, 2]]))
    mesh.write_mesh(tmp_path / "a.stl", triangle)
    assert "facet normal 1.000000" in (tmp_path / "a.stl").read_text()
    with pytest.raises(vkc.UnsupportedError, match="holds only float32"):
        mesh.write_mesh(tmp_path / "a.glb", triangle)
