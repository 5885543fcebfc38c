import json

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

import vkcompute as vkc

UTM = np.array([665187.522077, 5648349.895035, 241.767693])
SPHERE = trimesh.unitize(np.random.default_rng(0).normal(size=(6000, 3)))


@pytest.fixture
def rebuild(command, tmp_path):
    """Gives the mesh as trimesh reads it, the JSON report, the output and the errors."""

    def run(cloud, *options, name="out.ply", resolution=32):
        if isinstance(cloud, np.ndarray):
            np.savetxt(tmp_path / "in.xyz", cloud)
            cloud = tmp_path / "in.xyz"
        report, target = tmp_path / "a.json", tmp_path / name
        status, *printed = command("reconstruct", cloud, target, "--resolution", resolution, "--json", report, *options)
        assert status == 0, printed
        return trimesh.load_mesh(target, process=False), json.loads(report.read_text()), *printed

    return run


def test_a_sphere_with_nan_points(rebuild, device):
    points = np.vstack([SPHERE, [[np.nan, 0, 0], [0, np.inf, 0]]])
    mesh, report, output, errors = rebuild(points, "--device", device.id)
    assert mesh.is_watertight and mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.1)
    assert (report["points"], report["dropped_points"], report["triangles"]) == (6002, 2, len(mesh.faces))
    assert (report["format"], report["device"], report["normals"]) == (1, device.id, False)
    assert "6,002 points; 2 dropped" in output and "warning" not in errors


@pytest.mark.parametrize("name", ["out.obj", "out.ply", "out.stl", "out.glb"])
def test_utm_coordinates_lose_no_precision(rebuild, name):
    mesh, _, _, errors = rebuild(SPHERE + UTM, name=name)
    assert_allclose(np.linalg.norm(mesh.vertices - UTM, axis=1), 1, atol=0.06)  # float32 has steps of 0.5 there
    assert ("is text" in errors) == (name == "out.stl")


def test_the_options_reach_the_function(rebuild, monkeypatch):
    calls, real = [], vkc.mesh.reconstruct

    def spy(points, resolution, *, normals, method, level, **rest):
        calls.append((resolution, normals is not None, method, level))
        return real(points, 16, **rest)

    monkeypatch.setattr(vkc.mesh, "reconstruct", spy)
    assert "with normals" in rebuild(np.hstack([SPHERE, SPHERE]))[2]
    rebuild(np.hstack([SPHERE, SPHERE]), "--ignore-normals", "--method", "distance", "--level", 0.25, resolution=24)
    assert calls == [(32, True, "poisson", None), (24, False, "distance", 0.25)]


def test_a_dropped_part_and_the_distances_are_reported(rebuild):
    points = np.vstack([SPHERE, SPHERE[:300] * 0.15 + [1.4, 0, 0]])
    mesh, report, output, errors = rebuild(points)
    assert mesh.body_count == report["dropped_parts"] == 1 and "small parts dropped: 1" in output
    assert "300 points round (1.39, 0, 0)" in errors and "--keep-small-parts" in report["warnings"][0]
    assert report["point_distances"]["max"] == pytest.approx(0.55, abs=0.01) and "greatest 0.5" in output
    assert report["point_distances"]["median"] < 0.003
    mesh, report, output, errors = rebuild(points, "--keep-small-parts")
    assert (mesh.body_count, report["dropped_parts"], report["warnings"]) == (
        2,
        0,
        [],
    ) and "parts dropped" not in output


@pytest.mark.parametrize("scale", [1e-50, 1e200])
def test_a_scale_beyond_float32(rebuild, scale):
    mesh, report, *_ = rebuild(SPHERE * scale)
    assert_allclose(np.linalg.norm(mesh.vertices / scale, axis=1), 1, atol=0.01)
    assert 0 < report["point_distances"]["mean"] / scale < 0.01


def test_an_open_scan_gets_one_line_of_warning(rebuild):
    _, report, _, errors = rebuild(SPHERE[SPHERE[:, 2] > 0.3])
    (warning,) = report["warnings"]
    assert errors.endswith(f"vkcompute: warning: {warning}\n") and "\n" not in warning and ".py" not in errors


@pytest.mark.parametrize("name", ["bunny_points_normals.ply", "bunny_res2_ascii.ply", "spot_noisy_20k.xyz"])
def test_real_scans_give_closed_surfaces_in_their_units(rebuild, data, name):
    mesh, *_ = rebuild(data / "clouds" / name, resolution=64)
    points = vkc.mesh.read_points(data / "clouds" / name).points
    assert mesh.is_watertight and mesh.volume > 0
    assert_allclose(mesh.bounds, [points.min(axis=0), points.max(axis=0)], atol=0.08 * np.ptp(points, axis=0).max())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.xyz out.fbx", "expected one of .obj, .ply, .stl, .glb"),
        ("none.xyz out.ply --method poison", "nearest: poisson"),
        ("none.xyz out.ply --resolution 0", "resolution"),
        ("none.xyz out.ply --resolution 100000", "resolution"),
        ("empty.ply empty.ply", "would be overwritten"),
        ("empty.ply out.ply --resolution 32", "empty.ply: the file is empty"),
        ("flat.xyz out.ply --resolution 32", "flat.xyz: "),
    ],
)
def test_bad_usage_and_input(command, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    np.savetxt("flat.xyz", SPHERE * [1, 1, 0])
    (tmp_path / "empty.ply").touch()
    status, output, errors = command("reconstruct", *arguments.split())
    assert (status, output) == (2, "") and cause in errors.splitlines()[-1]
    assert len(list(tmp_path.iterdir())) == 2
