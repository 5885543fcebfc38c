import numpy as np
import pytest
from scipy.spatial import KDTree

import vkcompute as vkc
from vkcompute import mesh
from vkcompute.mesh import _coverage
from vkcompute.mesh.reference import measures, unit
from vkcompute.runtime.stream import Stream

pytestmark = pytest.mark.filterwarnings("error::vkcompute.mesh.OpenScanWarning", "error::vkcompute.mesh.LeftOutWarning")
BALL = 4 / 3 * np.pi


def sphere(count=3000):
    return unit(np.random.default_rng(count).normal(size=(count, 3)))


def assert_ball(surface, centre=0, radius=1, within=0.01):
    found = measures(surface)
    assert found[:3] == (True, 1, 2) and found.volume == pytest.approx(BALL * radius**3, rel=3 * within)
    assert np.abs(np.linalg.norm(surface.vertices - centre, axis=1) / radius - 1).mean() < within
    assert (surface.normals * unit(surface.vertices - centre)).sum(axis=1).mean() > 0.98


@pytest.mark.parametrize("oriented", [False, True])
def test_the_bunny(device, data, oriented):
    cloud = mesh.read_points(data / "clouds/bunny_points_normals.ply")
    surface = mesh.reconstruct(cloud.points, 128, normals=cloud.normals if oriented else None, device=device)
    found, cell = measures(surface), np.ptp(cloud.points, axis=0).max() / 128
    assert found[:3] == (True, 1, 2) and found.volume == pytest.approx(7.55e-4, rel=0.01)
    nearest = KDTree(surface.vertices).query(cloud.points)[1]
    assert (
        np.abs(((cloud.points - surface.vertices[nearest]) * surface.normals[nearest]).sum(axis=1)).mean() < 0.25 * cell
    )


def test_a_noisy_scan_with_outliers(data):
    points = mesh.read_points(data / "clouds/spot_noisy_20k.xyz").points
    found = measures(mesh.reconstruct(np.vstack([points, np.random.default_rng(0).uniform(-1.2, 1.2, (1000, 3))]), 96))
    assert found[:3] == (True, 1, 2) and found.volume == pytest.approx(0.718, rel=0.01)


def test_utm_with_nan_repeats_and_far_outliers(device):
    centre = np.array([512_345.678, 4_123_456.789, 321.0])
    points = np.vstack([np.repeat(sphere() * 0.05 + centre, 5, axis=0), [[0, 0, 0], [1e31] * 3, [np.nan, 0, 0]]])
    surface = mesh.reconstruct(points, 32, device=device)
    assert_ball(surface, centre, 0.05)
    assert surface.dropped_points == 1


def test_the_same_mesh_on_every_run_and_on_the_device(device):
    points = sphere().astype("f4")
    first, second = mesh.reconstruct(points, 32, device=device), mesh.reconstruct(device.array(points), 32)
    assert isinstance(second.faces, vkc.Array) and first.vertices.dtype == "f4"
    assert np.array_equal(first.vertices, second.vertices) and np.array_equal(first.faces, second.faces)


@pytest.mark.parametrize("kind", ["inward", "random sides", "colours", "some missing"])
def test_poor_normals_do_no_harm(kind):
    points, rng = sphere(), np.random.default_rng(0)
    normals = {
        "inward": -3 * points,
        "random sides": points * rng.choice([-1, 1], (3000, 1)),
        "colours": rng.random((3000, 3)),
        "some missing": points * rng.choice([0, 1, np.nan], (3000, 1)),
    }[kind]
    assert_ball(mesh.reconstruct(points, 32, normals=normals))


def test_noise_far_wider_than_the_spacing():
    points = sphere(70_000) * np.random.default_rng(0).normal(1, 0.03, (70_000, 1))
    assert_ball(mesh.reconstruct(points, 32))


def test_a_side_that_is_scanned_twenty_times_more_sparsely():
    points = sphere(12_000)
    assert_ball(mesh.reconstruct(np.vstack([points[points[:, 0] > 0], points[points[:, 0] <= 0][:300]]), 48))


def test_the_hidden_bore_of_a_pipe_stays_open():
    import trimesh

    pipe = trimesh.creation.annulus(0.2, 0.35, 3)
    found = measures(mesh.reconstruct(trimesh.sample.sample_surface(pipe, 20_000, seed=1)[0], 96))
    assert found[:3] == (True, 1, 0) and found.volume == pytest.approx(pipe.volume, rel=0.02)


def test_a_small_part_is_dropped_with_a_warning_or_kept():
    points = np.vstack([sphere(), sphere(1000) * 0.5 + 1.5, sphere(200) * 0.15 - 1.2])
    with pytest.warns(mesh.LeftOutWarning, match=r"200 points round \(-1\.\d+, -1\.\d+, -1\.\d+\).*keep_small_parts"):
        surface = mesh.reconstruct(points, 64)
    found = measures(surface)
    assert found[:3] == (True, 2, 4) and found.volume == pytest.approx(1.125 * BALL, rel=0.02)
    assert surface.dropped_parts == 1 and surface.point_distances[-200:].min() > 0.9
    surface = mesh.reconstruct(points, 64, keep_small_parts=True)
    assert measures(surface)[:3] == (True, 3, 6) and surface.dropped_parts == 0 and surface.point_distances.max() < 0.03


@pytest.mark.parametrize("part", [sphere(150) * 0.3, np.linspace([0, 0, -0.5], [0, 0, 3], 50)], ids=["ball", "line"])
def test_a_part_that_is_scanned_more_sparsely_than_the_body_is_told_of(part):
    with pytest.warns(mesh.LeftOutWarning, match=r"\d+ points round"):
        mesh.reconstruct(np.vstack([sphere(40_000), part + np.array([0, 0, 2])]), 32)


@pytest.mark.parametrize("spread", [0.05, 0.3, 3])
def test_scattered_outliers_are_no_patch(spread):
    outliers = sphere(300) + np.random.default_rng(0).normal(0, spread, (300, 3))
    assert_ball(mesh.reconstruct(np.vstack([sphere(12_000), outliers]), 64))


def test_a_far_clump_costs_no_resolution():
    alone = mesh.reconstruct(mesh.Cloud(sphere(), None), 32)
    with pytest.warns(mesh.LeftOutWarning, match=r"30 points round \(50, 0, 0\), up to 49 away"):
        assert np.array_equal(
            mesh.reconstruct(np.vstack([sphere(), sphere(30) * 0.01 + [50, 0, 0]]), 32).faces, alone.faces
        )


def test_a_far_part_is_kept_if_asked():
    surface = mesh.reconstruct(np.vstack([sphere(12_000), sphere(200) * 0.2 + [3, 0, 0]]), 64, keep_small_parts=True)
    assert measures(surface)[:3] == (True, 2, 4)


def test_a_needle_far_thinner_than_a_cell_is_told_of():
    turns = np.arange(600) * 2.4
    around = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    needle = 0.005 * around + np.linspace([0, 0, 1], [0, 0, 2], 600)
    with pytest.warns(mesh.LeftOutWarning, match=r"round \(0, 0, 1\.[5-8]\).*a higher resolution"):
        mesh.reconstruct(np.vstack([sphere(), needle]), 32, normals=np.vstack([sphere(), around]))


@pytest.mark.parametrize("method", ["poisson", "distance"])
def test_the_points_distances_from_the_surface(device, method):
    import trimesh

    strays = np.random.default_rng(0).uniform(-2, 2, (60, 3))
    points = np.vstack([strays, sphere(), [[1e31, 0, 0], [np.nan, 0, 0]]]) * 10 + 500
    surface = mesh.reconstruct(points, 32, method=method, device=device)
    triangles = surface.vertices[surface.faces]
    for point, distance in zip(points[:120], surface.point_distances, strict=False):
        near = triangles[np.argsort(np.linalg.norm(triangles[:, 0] - point, axis=1))[:200]]
        closest = trimesh.triangles.closest_point(near, np.tile(point, (200, 1)))
        assert distance == pytest.approx(np.linalg.norm(closest - point, axis=1).min(), rel=1e-3, abs=1e-4)
    np.testing.assert_allclose(surface.point_distances[-2:], [1e32, np.nan])


def test_distances_to_a_surface_larger_than_a_binding(device, reopened):
    surface, points = mesh.reconstruct(sphere().astype("f4"), 32, device=device), sphere(500).astype("f4") * 1.1
    whole, halved = (
        _coverage.distances_to(each.array(surface.vertices), each.array(surface.faces), points)
        for each in (device, reopened(device, binding_bytes=1 << 16))
    )
    assert surface.faces.nbytes > 1 << 16
    np.testing.assert_allclose(halved, whole, atol=1e-4)


def test_a_gpu_seldom_waits_for_the_host(one_device, reopened, monkeypatch):
    reads, read = [], Stream.read
    monkeypatch.setattr(Stream, "read", lambda *arguments: reads.append(read(*arguments)))
    mesh.reconstruct(sphere(), 32, device=reopened(one_device, "discrete"))
    assert 0 < len(reads) <= 20


def test_a_part_that_is_joined_in_one_long_chain(device):
    """Each row hangs all before it under a lower root, which makes a path longer than lavapipe lets a loop run."""
    ends = np.arange(300_000, 0, -1, dtype="i4")
    triples = np.vstack([np.column_stack([ends, ends - 1, ends - 1]), [[ends[0], ends[0] + 1, ends[0] + 1]]])
    assert not _coverage._roots(device.array(triples.astype("i4")), len(ends) + 2).any()


@pytest.mark.parametrize(("rings", "each"), [(30, 600), (16, 600), (40, 1200)])
def test_a_scan_in_lines(rings, each):
    polar, turn = np.meshgrid((np.arange(rings) + 0.5) * np.pi / rings, np.arange(each) * 2 * np.pi / each)
    points = np.stack([np.sin(polar) * np.cos(turn), np.sin(polar) * np.sin(turn), np.cos(polar)], axis=-1)
    assert_ball(mesh.reconstruct(points.reshape(-1, 3), 48))


def test_float32_far_from_the_origin(one_device):
    points = (sphere() * 20 + [5e4, 5e4, 0]).astype("f4")
    assert measures(mesh.reconstruct(points, 48)).smallest_area > 0
    with pytest.raises(vkc.ArgumentError, match="too far from the origin"):
        mesh.reconstruct(one_device.array(points), 48)


def test_scans_of_no_closed_object():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 3000))
    for points in (
        sphere()[sphere()[:, 2] > 0],
        np.c_[x, y, 0.2 * np.sin(3 * x) * np.cos(2 * y)],
        rng.random((3000, 3)),
    ):
        with pytest.warns(mesh.OpenScanWarning, match="not of a closed object"):
            assert measures(mesh.reconstruct(points, 32)).is_closed


@pytest.mark.parametrize("method", ["density", "distance"])
def test_plain_methods_give_a_shell(device, method):
    surface = mesh.reconstruct(sphere(8000) * 10, 48, method=method, device=device)
    assert measures(surface)[:3] == (True, 2, 4)
    # A blur of 0.68 falls to a quarter at 1.13, and the distance is 1.5 cells.
    gaps = np.abs(np.linalg.norm(surface.vertices, axis=1) - 10)
    assert gaps.mean() == pytest.approx({"density": 1.13, "distance": 0.74}[method], rel=0.1)


def test_a_distance_is_in_the_points_unit_and_wraps_a_flat_sheet():
    sheet = np.random.default_rng(0).random((5000, 3)) * [100, 100, 0]
    surface = mesh.reconstruct(sheet, 48, method="distance", level=7)
    assert measures(surface)[:3] == (True, 1, 2) and surface.vertices[:, 2].max() == pytest.approx(7, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"points": np.zeros((0, 3))}, "at least 40, got 0"),
        ({"points": np.full((99, 3), np.nan)}, "99 that are not finite"),
        ({"points": np.ones((99, 3))}, "distinct points that are not outliers, got 1"),
        ({"points": sphere() * [1, 1, 0] @ np.linalg.qr(sphere(3))[0]}, "in a plane"),
        ({"points": sphere() * [1, 0, 0]}, "on a line"),
        ({"resolution": 8000}, "a resolution of at most"),
        ({"resolution": 3}, "resolution: expected 16 to"),
        ({"normals": np.ones((5, 3))}, "one for each of 3,000"),
        ({"method": "poison"}, "nearest: poisson"),
        ({"level": 1}, "poisson finds its own"),
    ],
)
def test_bad_calls(arguments, words):
    with pytest.raises(vkc.ArgumentError, match=words):
        mesh.reconstruct(**{"points": sphere(), "resolution": 32} | arguments)
