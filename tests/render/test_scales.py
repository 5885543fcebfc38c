"""Sizes whose squares and products, or which themselves, are outside the range of float32."""

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import (
    Camera,
    Hierarchy,
    Light,
    Material,
    Model,
    Object,
    Renderer,
    Scene,
    _reference,
    intersect,
    render,
    samples,
)

TRIANGLE = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]]), [[0, 1, 2]]
DOWN = (0, 0, -1)


def soup():
    """Whole numbers, which stay exact down among the denormals, and rays."""
    rng = np.random.default_rng(0)
    vertices = (rng.integers(-100, 100, (64, 1, 3)) + rng.integers(-40, 40, (64, 3, 3))).reshape(-1, 3)
    return vertices, np.arange(192).reshape(-1, 3), rng.integers(-120, 120, (300, 3)), rng.normal(size=(300, 3))


@pytest.mark.parametrize(
    "power, form",
    [
        *((power, "float32") for power in (-146, -126, -90, -70, 30)),
        *((power, "float64") for power in (-100, -70)),
        *((power, "device") for power in (-146, -120, -70, 60, 100, 118)),
    ],
)
def test_a_mesh_of_any_size(device, power, form):
    vertices, faces, origins, directions = soup()
    distance, face, weights = _reference.Soup(vertices[faces]).nearest(origins, directions)
    scaled = [np.ldexp(rows, power).astype(form.replace("device", "float32")) for rows in (vertices, origins)]
    points, starts = map(device.array, scaled) if form == "device" else scaled
    tree = Hierarchy(vertices, faces, device=device)
    tree.update(points)
    for hits in (intersect(points, faces, starts, directions, device=device), tree.intersect(starts, directions)):
        np.testing.assert_array_equal(hits.face, face)
        np.testing.assert_allclose(hits.barycentric, weights, atol=1e-3)
        found = np.ldexp(np.asarray(hits.distance).astype(np.float64), -power)
        np.testing.assert_allclose(found, distance, atol=1e-3 + 2.0 ** (-150 - power))
    within = tree.intersect(starts, directions, far=np.ldexp(40.0, power))
    np.testing.assert_array_equal(within.face, np.where(distance < 40, face, -1))


@pytest.mark.parametrize("size", [1e-42, 1e-25, 1e30])
def test_near_and_far_in_a_mesh_of_any_size(device, size):
    vertices = np.vstack([TRIANGLE[0], TRIANGLE[0] - (0, 0, 1)]) * size
    tree = Hierarchy(device.array(vertices.astype(np.float32)), [[0, 1, 2], [3, 4, 5]])
    reaches = [{}, {"near": 2.5}, {"far": 1.5}, {"near": 2.5, "far": 2.9}]
    origin = np.multiply([0.2, 0.2, 2], size)
    found = [tree.intersect(origin, DOWN, **{k: v * size for k, v in reach.items()}).face for reach in reaches]
    assert found == [0, 1, -1, -1]


def test_the_least_near_passes_the_face_that_a_ray_starts_on(device):
    found = [intersect(*TRIANGLE, (0.2, 0.2, 0), DOWN, near=near, device=device).face for near in (0, 1e-42, 1e-300)]
    assert found == [0, -1, -1]


def test_a_speck_in_a_large_mesh(device):
    vertices, faces, origins, directions = soup()
    distance, face, _ = _reference.Soup(vertices[faces]).nearest(origins, directions)
    both = np.vstack([vertices * 1e-25, TRIANGLE[0] + 5]).astype(np.float32)
    hits = intersect(both, np.vstack([faces, [192, 193, 194]]), origins * 1e-25, directions, far=1, device=device)
    np.testing.assert_array_equal(hits.face, face)
    np.testing.assert_allclose(hits.distance * 1e25, distance, atol=1e-3)


@pytest.mark.parametrize("length", [1e-300, 1e-50, 2.0**-140, 2.0**-127, 2.0**125, 1e50, 1e300])
def test_directions_of_any_length(device, length):
    direction = np.array([1, 2, -4]) * length
    forms = [direction, *([device.array(direction.astype(np.float32))] if 1e-45 < length < 1e38 else [])]
    for hits in (intersect(*TRIANGLE, (0, 0, 1), each, device=device) for each in forms):
        np.testing.assert_allclose(hits.distance, 21**0.5 / 4, rtol=1e-6)
        np.testing.assert_allclose(hits.barycentric, (0.25, 0.5), rtol=1e-6)


@pytest.mark.parametrize("size, height", [(1, 1e9), (1, 1e20), (1, 3e38), (1e-25, 1), (2.0**-140, 1e30)])
def test_distant_origins(device, size, height):
    vertices = (np.vstack([TRIANGLE[0] - (0, 0, 1), TRIANGLE[0]]) * size).astype(np.float32)
    tree = Hierarchy(vertices, [[0, 1, 2], [3, 4, 5]], device=device)
    origins = np.array([(0.25, 0.5, 1), (0.25, 0.5, -1), (0.75, 0.5, 1), (0.25, 0.5, -1)]) * (size, size, height)
    hits = tree.intersect(origins, [DOWN, (0, 0, 1), DOWN, DOWN])
    assert hits.face.tolist() == [1, 0, -1, -1]
    np.testing.assert_allclose(hits.distance, [height, height, np.inf, np.inf], rtol=1e-6)
    np.testing.assert_allclose(hits.barycentric[:2], [(0.25, 0.5)] * 2, rtol=1e-6)
    assert tree.intersect(origins[0], DOWN, far=height / 2).face == -1
    assert tree.intersect(origins[0], (1, 0, -1)).face == -1


def test_what_float32_cannot_hold_is_refused():
    with pytest.raises(vkc.ArgumentError, match=r"vertices: the mesh reaches only 1e-42 .* scale the mesh"):
        Hierarchy(TRIANGLE[0].astype(np.float64) * 1e-42, TRIANGLE[1])
    with pytest.raises(vkc.ArgumentError, match=r"origins: expected coordinates within float32's .* got 1e\+50"):
        intersect(*TRIANGLE, (0.2, 0.2, 1e50), DOWN)
    speck, camera = Object(Model.shape("box"), scale=1e-50), Camera((0, 1e-50, 5e-50))
    with pytest.raises(vkc.ArgumentError, match=r"layers: depths of .* are outside the range of float32"):
        Renderer(Scene([speck], camera)).layers(4, 4)
    with pytest.raises(vkc.ArgumentError, match="sizes and distances from 1e-50 to 1, which is more than float32"):
        render(Scene([speck, Object(Model.shape("plane"), translate=(0, -1, 0))], camera), 4, 4)
    with pytest.raises(vkc.ArgumentError, match="a falloff of 1 is too bright"):
        render(Scene([speck], camera, [Light((0, 3e-50, 0), falloff=1)]), 4, 4)
    both = Model(np.vstack([TRIANGLE[0] * 1e-25, TRIANGLE[0] - 1]), [[0, 1, 2], [3, 4, 5]])
    with pytest.raises(vkc.ArgumentError, match="from 5e-25 away at triangles that are too small for float32"):
        render(Scene([both], Camera((0, 0, 5e-25))), 4, 4)


def test_a_vast_vertex_of_no_face_changes_nothing(device):
    box, camera = Model.shape("box"), Camera((2, 3, 5))
    vertices = device.array(np.vstack([box.vertices, np.float32([3e38, 0, 0])]))
    expected = render(Scene([Model(box.vertices, box.faces)], camera), 40, 30, device=device)
    assert_alike(render(Scene([Model(vertices, box.faces)], camera), 40, 30), expected)
    assert intersect(vertices, box.faces, (0.1, 0.2, 5), DOWN).distance == pytest.approx(4)


def resized(vertex_scale, matrix_scale, place=np.asarray):
    """The medley with its models scaled, and then its objects, and with its camera and lamp to suit."""
    scene, scale = samples.medley(4, 1), vertex_scale * matrix_scale
    for model in {part.model for part in scene.objects}:
        model.vertices = place(model.vertices.astype(np.float64) * vertex_scale)
    for part in scene.objects:
        part.translate, part.matrix = np.multiply(part.translate, scale), np.diag([matrix_scale] * 3 + [1])
    camera, lamp = scene.camera, scene.lights[0]
    scene.camera = Camera(np.multiply(camera.position, scale), np.multiply(camera.target, scale))
    lamp.position, lamp.falloff = np.multiply(lamp.position, scale), lamp.falloff * scale
    return scene


def assert_alike(image, expected):
    assert expected.std() > 20 and (np.abs(image.astype(int) - expected) > 2).any(axis=2).sum() <= 2


@pytest.mark.parametrize(
    "vertex_scale, matrix_scale",
    [(1e-20, 1), (1e-42, 1), (1e-200, 1), (1, 1e-20), (1, 1e-42), (1e-30, 1e30), (1e11, 1e-35), (1e11, 1), (1, 1e11)],
)
def test_the_picture_is_the_same_at_any_size(device, vertex_scale, matrix_scale):
    usual, other = (Renderer(resized(*scales), device=device) for scales in ((1, 1), (vertex_scale, matrix_scale)))
    assert_alike(other.frame(40, 30), usual.frame(40, 30))
    scale = vertex_scale * matrix_scale
    np.testing.assert_allclose(
        np.divide(other.pick(20, 25, 40, 30).point, scale), usual.pick(20, 25, 40, 30).point, 1e-4
    )
    if scale > 1e-38:
        np.testing.assert_allclose(other.layers(40, 30).depth[25] / scale, usual.layers(40, 30).depth[25], 1e-4)


@pytest.mark.parametrize("vertex_scale, matrix_scale", [(1e-25, 1), (1e30, 1e-30)])
def test_so_it_is_with_vertices_on_the_device(device, vertex_scale, matrix_scale):
    scene = resized(vertex_scale, matrix_scale, lambda rows: device.array(rows.astype(np.float32)))
    assert_alike(render(scene, 40, 30), render(resized(1, 1), 40, 30, device=device))


@pytest.mark.parametrize("stays", [False, True])
def test_a_model_may_shrink_to_denormals_between_frames(device, stays):
    box, place = Model.shape("box"), device.array if stays else np.asarray
    model = Model(place(box.vertices), box.faces)
    renderer = Renderer(Scene([model], Camera((2, 3, 5))), device=device)
    expected = renderer.frame(40, 30)
    model.vertices, renderer.scene.camera.position = place(np.ldexp(box.vertices, -140)), np.ldexp((2, 3, 5), -140)
    assert_alike(renderer.frame(40, 30), expected)


def test_huge_objects_distant_lamps_and_normals_of_any_length(device):
    def seen(size, lamp, normal_length=1.0):
        ball = Model.shape("sphere")
        ball.normals = ball.normals.astype(np.float64) * normal_length
        room = Object(ball, Material(0.5), matrix=np.diag([size, size, size, 1]))
        return render(Scene([room], Camera((0, 0, min(size, 1) * 1e-6), fov=120), [lamp]), 40, 30, device=device)

    np.testing.assert_allclose(seen(1e30, Light((0, 0, 0))), seen(1, Light((0, 0, 0))), atol=1)
    for length in (1e-60, 1e60):
        np.testing.assert_allclose(seen(1, Light((0, 0.9, 0)), length), seen(1, Light((0, 0.9, 0))), atol=1)
    speck = Scene([Object(Model.shape("sphere"), scale=1e-42)], lights=[Light((3, 5, 2))])
    usual = Scene([Model.shape("sphere")], lights=[Light(direction=(-3, -5, -2))])
    assert_alike(render(speck, 40, 30, device=device), render(usual, 40, 30, device=device))


@pytest.mark.parametrize("size", [1e-42, 1e-170])
def test_a_tiny_file_is_smoothed_framed_and_lit_as_any_other(one_device, tmp_path, size):
    """It is open, and has a seam in its uvs."""

    def picture(size):
        points = np.array([[0, 0, 0], [1, 0, 0.3], [0, 1, 0.3], [-1, 0, 0.3]]) * size
        lines = [f"v {x} {y} {z}" for x, y, z in points] + ["vt 0 0", "vt 1 1", "f 1/1 2/1 3/1", "f 1/2 3/2 4/2"]
        (tmp_path / "a.obj").write_text("\n".join(lines) + "\n")
        return render(Scene.load(tmp_path / "a.obj"), 40, 30)

    assert_alike(picture(size), picture(1))


def test_a_gpus_frame_that_did_not_wait_for_the_size_is_told_of_by_the_next(device, reopened):
    device, box = reopened(device, kind="discrete"), Model.shape("box")
    model, out = Model(device.array(box.vertices), box.faces), device.empty((30, 40, 3), np.uint8)
    renderer = Renderer(Scene([model], Camera((2, 3, 5))), device=device)
    expected = renderer.frame(40, 30)
    model.vertices, renderer.scene.objects[0].scale = device.array(np.ldexp(box.vertices, 100)), 2.0**-100
    renderer.frame(40, 30, out=out)
    with pytest.warns(UserWarning, match="the frame before this one may be wrong"):
        assert_alike(renderer.frame(40, 30, out=out).numpy(), expected)
