import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.render import Hierarchy, Model, _reference, intersect
from vkcompute.runtime import strips

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.float32), [[0, 1, 2]]


def soup(count, seed, size=0.2):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-1, 1, (count, 1, 3)) + size * rng.normal(size=(count, 3, 3))
    return corners.reshape(-1, 3).astype(np.float32), np.arange(3 * count).reshape(-1, 3)


def rays(count, seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1.5, 1.5, (count, 3)).astype(np.float32), rng.normal(size=(count, 3)).astype(np.float32)


def assert_right(hits, vertices, faces, origins, directions):
    distance, face, weights = _reference.Soup(vertices[faces]).nearest(origins, directions)
    np.testing.assert_array_equal(hits.face, face)
    np.testing.assert_allclose(hits.distance, distance, atol=1e-4)
    np.testing.assert_allclose(hits.barycentric, weights, atol=2e-3)
    return (face >= 0).mean()


@pytest.mark.parametrize("count", [1, 2, 3, 64, 2048, 2049, 9000])
def test_against_brute_force(device, count):
    mesh, beams = soup(count, count, 1.5 / count**0.4), rays(1001, 1)
    assert assert_right(intersect(*mesh, *beams, device=device), *mesh, *beams) > 0.005


@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-3, 0), (1e3, 0), (1, 300), (1e-9, 0), (1e9, 0)])
@pytest.mark.parametrize("shape", ["sphere", "box", "lumpy"])
def test_no_ray_leaves_a_closed_mesh(device, shape, scale, offset):
    """Aimed at vertices and edges, where rounding could send a ray past both neighbours."""
    model, rng = Model.shape("box" if shape == "box" else "sphere"), np.random.default_rng(0)
    points = model.vertices * (1 + 0.3 * np.sin(9 * model.vertices[:, :1]) * (shape == "lumpy"))
    vertices = ((points + offset) * scale).astype(np.float32)
    edges = vertices[model.faces[rng.integers(len(model.faces), size=8000), :2]].astype(np.float64)
    share = rng.choice([0, 0.5, rng.random()], (8000, 1))
    origins = ((rng.uniform(-0.3, 0.3, (8000, 3)) * (rng.random((8000, 1)) < 0.7) + offset) * scale).astype(np.float32)
    directions = edges[:, 0] * share + edges[:, 1] * (1 - share) - origins
    hits = intersect(vertices, model.faces, origins, directions, device=device)
    assert (hits.face >= 0).all()
    if shape != "lumpy":
        np.testing.assert_allclose(hits.distance, np.linalg.norm(directions, axis=1), rtol=2e-4)


@pytest.mark.parametrize("distance", [5, 1e4])
def test_rays_along_the_lines_of_a_grid_hit_it(device, distance):
    x, y = np.mgrid[:9, :9].reshape(2, -1)
    a = (9 * x + y)[(x < 8) & (y < 8)]
    faces = np.stack([a, a + 9, a + 10, a, a + 10, a + 1], axis=1).reshape(-1, 3)
    origins = np.dstack([*np.mgrid[:17, :17] / 2, np.full((17, 17), distance)])
    hits = intersect(np.column_stack([x, y, 0 * x]), faces, origins, [0, -0.0, -7], device=device)
    np.testing.assert_allclose(hits.distance, np.full((17, 17), distance), rtol=1e-6)


def test_bad_triangles_are_never_hit_and_hide_nothing(device):
    (vertices, faces), beams = soup(50, 3), rays(500, 4)
    odd = np.array([[np.nan, 0, 0], [np.inf, 1, 1], [0, 0, 0], [1, 1, 1], [2, 2, 2]], np.float32)
    bad = 150 + np.array([[0, 2, 3], [1, 2, 3], [2, 2, 2], [2, 3, 3], [2, 3, 4]])
    hits = intersect(np.vstack([vertices, odd]), np.vstack([faces, bad]), *beams, device=device)
    assert_right(hits, vertices, faces, *beams)
    beyond = device.array(np.vstack([faces, [0, 1, 150], [-1, 0, 1]]).astype(np.int32))
    assert_right(intersect(device.array(vertices), beyond, *beams), vertices, faces, *beams)


def test_a_ray_in_a_triangles_plane_but_beside_it_misses(device):
    origins = np.array([[-1, 0.8, 0], [0.9, 0.9, 0], [3, 3, 0]])
    assert (intersect(*TRIANGLE, origins, [[1, 1, 0], [1, -1, 0], [0, 1, 0]], device=device).face == -1).all()


def test_of_very_many_coincident_triangles_the_first_is_hit(device):
    """A ray opens them all, which is more than lavapipe 22.3 lets one invocation do."""
    faces = np.tile([[0, 1, 2]], (70_000, 1))
    faces[:3000] = 0
    hits = intersect(TRIANGLE[0], faces, [[0.2, 0.2, 1], [0.9, 0.9, 1]], [0, 0, -1], device=device)
    assert (hits.face.tolist(), hits.distance.tolist()) == ([3000, -1], pytest.approx([1, np.inf]))


def test_the_deepest_tree(device):
    """Sizes and places halve, so that nearly every bit of the keys is a level, and a ray passes through all boxes."""
    steps = 0.5 ** np.arange(30.0)
    centres = (steps[:, None, None] * np.vstack([np.eye(3), np.ones(3)])).reshape(-1, 1, 3)
    corners = centres + np.repeat(steps, 4)[:, None, None] * np.array([[2, -3, -3], [-3, 2, 2.1], [-3, 2.1, 2]])
    corners = np.vstack([corners, [[[-4, -4, -3.5], [9, -4, -3.5], [-4, 9, -3.5]]]]).astype(np.float32)
    mesh = corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3)
    origins, directions = np.zeros((300, 3), np.float32), rays(300, 5)[1]
    expected = _reference.Soup(corners).nearest(origins, directions)[0]
    np.testing.assert_allclose(intersect(*mesh, origins, directions, device=device).distance, expected, rtol=1e-3)


def test_nothing(device):
    hits = intersect(np.empty((0, 3)), np.empty((0, 3), int), *rays(5, 0), device=device)
    assert (hits.face.tolist(), hits.distance.tolist()) == ([-1] * 5, [np.inf] * 5)
    assert intersect(*TRIANGLE, np.empty((0, 3)), np.empty((0, 3)), device=device).barycentric.shape == (0, 2)


def test_directions_of_any_length_and_rays_that_are_none(device):
    directions = [[0, 0, -1e-30], [0, 0, -1e30], [0, 0, -3e38], [0, 0, 0], [np.nan, 0, -1], [0, 0, -np.inf]]
    hits = intersect(*TRIANGLE, [0.25, 0.5, 2], directions, device=device)
    np.testing.assert_allclose(hits.distance, [2, 2, 2, np.inf, np.inf, np.inf], rtol=1e-6)
    np.testing.assert_allclose(hits.barycentric[0], [0.25, 0.5], rtol=1e-6)


def test_near_and_far(one_device):
    vertices, faces = np.vstack([TRIANGLE[0], TRIANGLE[0] - (0, 0, 1)]), [[0, 1, 2], [3, 4, 5]]
    tree = Hierarchy(vertices, faces)
    reaches = [{}, {"near": 2.5}, {"far": 1.5}, {"near": 2.5, "far": 2.9}]
    assert [int(tree.intersect([0.2, 0.2, 2], [0, 0, -5], **reach).face) for reach in reaches] == [0, 1, -1, -1]


def test_float64_far_from_the_origin(device):
    (vertices, faces), (origins, directions), far = soup(100, 6), rays(300, 7), np.array([5e5, 6e6, 100])
    hits = intersect(vertices + far, faces, origins + far, directions, device=device)
    assert_right(hits, vertices, faces, origins, directions)
    hits = intersect(vertices + np.float64(3), faces, device.array(origins + 3), directions)
    np.testing.assert_array_equal(hits.face, intersect(vertices, faces, origins, directions, device=device).face)


def test_recorded_queries_see_an_update_of_float64_vertices(device):
    vertices = np.array([[-1, -1, 5], [1, -1, 5], [0, 1, 5.0]])
    tree, rays = Hierarchy(vertices, [[0, 1, 2]], device=device), [device.array(np.float32([0, 0, z])) for z in (0, 1)]
    cast = vkc.recorded(lambda origin, direction: tree.intersect(origin, direction).distance)
    with device.record() as steps:
        distance = cast(*rays)
    for moved in (vertices + np.array([0, 0, 3]), device.array((vertices + np.array([0, 0, 3])).astype("f4"))):
        tree.update(moved)
        steps.run()
        assert [distance.numpy(), cast(*rays).numpy(), tree.intersect(*rays).distance.numpy()] == [8, 8, 8]
    with pytest.warns(UserWarning, match="since its queries were recorded"):
        tree.update(vertices + 1e6)


def test_updating_and_recording_on_the_device(device):
    (vertices, faces), moved, beams = soup(3000, 8, 0.05), soup(3000, 9, 0.05)[0], rays(200, 10)
    points, on_device = device.array(vertices), [device.array(part) for part in beams]
    tree = Hierarchy(points, faces)
    with device.record() as steps:
        tree.update(points)
        hits = tree.intersect(*on_device)
    points[...] = moved
    steps.run()
    assert isinstance(hits.distance, vkc.Array)
    assert_right(hits, moved, faces, *beams)


@pytest.mark.parametrize("stays", [False, True])
def test_many_rays_go_in_pieces(one_device, only_form, stays):
    only_form("render/intersect", "resumed", RAYS_A_LAUNCH=300)
    mesh, (origins, directions) = soup(100, 11), rays(9 * 11 * 13, 12)
    shaped = directions.reshape(9, 11, 13, 3)
    hits = intersect(*mesh, origins[0], one_device.array(shaped) if stays else shaped)
    expected = _reference.Soup(mesh[0][mesh[1]]).nearest(origins[0], directions)[1]
    np.testing.assert_array_equal(hits.face, expected.reshape(9, 11, 13))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"vertices": np.zeros((3, 2))}, r"vertices: expected shape \(N, 3\)"),
        ({"vertices": np.full((3, 3), 1e20)}, "within ±1e"),
        ({"faces": [[0, 1, 3]]}, "indices from 0 to 2, got 0 to 3"),
        ({"faces": [[0.0, 1, 2]]}, "faces: expected integers"),
        ({"origins": np.zeros((4, 3))}, r"got shapes \(4, 3\) and \(5, 3\)"),
        ({"directions": np.zeros((5, 2))}, r"directions: expected shape \(..., 3\)"),
        ({"near": -1}, "near: expected 0 to"),
        ({"far": 0}, "far: expected a number above 0"),
    ],
)
def test_bad_arguments(change, message):
    good = {"vertices": TRIANGLE[0], "faces": TRIANGLE[1], "origins": np.zeros(3), "directions": np.ones((5, 3))}
    with pytest.raises(vkc.Error, match=message):
        intersect(**good | change)


def test_a_mesh_past_the_limit_is_refused(one_device, reopened):
    with pytest.raises(vkc.ArgumentError, match=r"5,000 triangles: needs .* binds at most"):
        Hierarchy(*soup(5000, 0), device=reopened(one_device, binding_bytes=1 << 18))


def test_a_triangle_of_no_area_gives_no_false_distance(device):
    vertices = np.array([[0, 0, 0], [3, 1, 2], [1.5, 0.5, 1], [3, -1, 0], [0, 2, 2]], np.float32)
    rng = np.random.default_rng(0)
    origins = (rng.normal(size=(2000, 3)) + np.array([-2, -6, 6])).astype(np.float32)
    directions = rng.uniform(0.05, 0.95, (2000, 1)) * vertices[1] - origins
    hits = intersect(vertices, [[0, 1, 2], [0, 3, 1], [0, 1, 4]], origins, directions, device=device)
    np.testing.assert_allclose(hits.distance, np.linalg.norm(directions, axis=1), atol=1e-4)


@pytest.mark.parametrize("origin_count", [1, 1000])
def test_rays_from_numpy_reach_a_card_in_strips(with_a_bus, monkeypatch, origin_count):
    for name in ("_THROUGH_WINDOW", "_THROUGH_STAGING", "_FEWEST_BYTES"):
        monkeypatch.setattr(strips, name, 5000)
    started, start = [], strips._start
    monkeypatch.setattr(strips, "_start", lambda *given: started.append(1) or start(*given))
    mesh, (origins, directions) = soup(100, 11), rays(1000, 12)
    hits = intersect(*mesh, origins[:origin_count], directions, device=with_a_bus)
    assert_right(hits, *mesh, np.broadcast_to(origins[:origin_count], origins.shape), directions)
    assert len(started) == 4
