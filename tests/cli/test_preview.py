import json

import numpy as np
import pytest
from PIL import Image
from support import python

import vkcompute as vkc
from vkcompute.render.viewer import pictures

X, Y, Z = np.indices((12, 12, 24)) - 5.5
CONE = (5 - Z / 3.5 - 1.5 - np.hypot(X, Y)).astype("f4")  # its point is towards +z


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pictures, "_PREVIEW_SIDE", 64)
    np.save("cone.npy", CONE)


def covered(name):
    return np.asarray(Image.open(name))[..., 0] > 60


def test_a_volume_is_drawn_whole_with_z_up(command, device):
    options = "--level", 0, "--closed", "--preview", "a.png", "--device", device.id
    status, output, _ = command("isosurface", "cone.npy", "a.ply", *options)
    mask = covered("a.png")
    widths = mask.sum(axis=1)[mask.any(axis=1)]
    assert status == 0 and "preview: a.png" in output
    assert len(widths) > 32 and widths[:10].max() < widths[-10:].max() / 2
    assert not mask[[0, -1]].any() and not mask[:, [0, -1]].any()


def test_utm_coordinates_look_the_same(command):
    points = np.random.default_rng(0).normal(size=(3000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    for name, origin in (("near", 0), ("far", (665187.5, 5648349.9, 241.7))):
        np.save(name, points + origin)
        assert command("reconstruct", f"{name}.npy", "a.ply", "--resolution", 24, "--preview", f"{name}.png")[0] == 0
    near, far = (np.asarray(Image.open(f"{name}.png"), int) for name in ("near", "far"))
    assert covered("far.png").mean() > 0.2 and np.abs(near - far).mean() < 0.5


def test_an_empty_mesh_gives_the_background(command):
    status, _, errors = command("isosurface", "cone.npy", "a.ply", "--level", 99, "--preview", "a.png")
    assert status == 0 and "the mesh is empty" in errors and not covered("a.png").any()


def test_a_preview_that_fails_loses_neither_mesh_nor_report(command, tmp_path):
    (tmp_path / "a.png").write_text("older")
    options = "--level", 0, "--spacing", "1e12,1e12,1e12", "--preview", "a.png", "--json", "a.json"
    status, _, errors = command("isosurface", "cone.npy", "a.ply", *options)
    assert status == 1 and "a.ply is written, but its preview failed" in errors
    assert len(vkc.mesh.read_points("a.ply").points) == json.loads((tmp_path / "a.json").read_text())["vertices"] > 0
    assert (tmp_path / "a.png").read_text() == "older"


@pytest.mark.parametrize("start", ["isosurface cone.npy a.ply --level 0", "reconstruct cone.npy a.ply"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [("a.obj", "ends in .png"), ("none/a.png", "folder none does not exist"), ("a.png --json a.png", "named twice")],
)
def test_a_bad_name_is_refused_before_the_work(command, tmp_path, start, options, cause):
    status, _, errors = command(*f"{start} --preview {options}".split())
    assert status == 2 and cause in errors and len(list(tmp_path.iterdir())) == 1


def test_it_needs_no_extra():
    python("""
        import sys
        sys.modules.update(dict.fromkeys(["pygame", "libconf", "assimp_py", "trimesh", "nibabel", "nrrd"]))
        from vkcompute import cli
        from vkcompute.render.viewer import pictures
        pictures._PREVIEW_SAMPLES = 1
        assert cli.main("isosurface cone.npy a.ply --level 0 --preview a.png".split()) == 0
    """)
    assert covered("a.png").shape == (800, 800) and covered("a.png").mean() > 0.05
