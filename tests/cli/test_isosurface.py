import json

import nibabel
import numpy as np
import pytest
import tifffile
import trimesh
from numpy.testing import assert_allclose
from support import python

import vkcompute as vkc

CENTRE = np.array([9.2, 11.1, 13.3])
BALL = (7 - np.linalg.norm(np.indices((20, 24, 28)).T - CENTRE, axis=-1).T).astype("f4")


@pytest.fixture
def extract(command, tmp_path):
    """Gives the mesh as trimesh reads it, the JSON report, the output and the errors."""

    def run(source, *options, name="out.ply"):
        if isinstance(source, np.ndarray):
            np.save(tmp_path / "in.npy", source)
            source = tmp_path / "in.npy"
        status, *printed = command("isosurface", source, tmp_path / name, "--json", tmp_path / "a.json", *options)
        assert status == 0, printed
        mesh = trimesh.load_mesh(tmp_path / name, process=name.endswith(".stl"))
        return mesh, json.loads((tmp_path / "a.json").read_text()), *printed

    return run


@pytest.mark.parametrize("name", ["out.obj", "out.ply", "out.stl", "out.glb"])
def test_a_ball_in_each_format(extract, name):
    mesh, report, output, _ = extract(BALL, "--level", 0, name=name)
    assert mesh.is_watertight and mesh.volume == pytest.approx(4 / 3 * np.pi * 7**3, rel=0.02)
    assert_allclose(mesh.center_mass, CENTRE, atol=0.02)
    assert f"{len(mesh.faces):,} triangles, {len(mesh.vertices):,} vertices" in output
    assert (report["triangles"], report["vertices"]) == (len(mesh.faces), len(mesh.vertices))


def test_the_report(extract, device):
    _, report, output, _ = extract(BALL, "--level", 0, "--device", device.id)
    assert (report["format"], report["device"], report["shape"]) == (1, device.id, [20, 24, 28])
    assert report["total_ms"] == pytest.approx(report["read_ms"] + report["compute_ms"] + report["write_ms"])
    assert report["peak_device_bytes"] >= BALL.nbytes and report["warnings"] == []
    assert "time: " in output and "peak memory: " in output


def test_a_mirrored_affine_is_honoured_and_spacing_replaces_only_its_lengths(extract, tmp_path):
    affine = np.array([[0, 2, 0, 10], [1, 0, 0, 20], [0, 0, 3, 30], [0, 0, 0, 1.0]])
    nibabel.save(nibabel.Nifti1Image(BALL, affine), tmp_path / "a.nii.gz")
    for options, (a, b, c) in (([], (1, 2, 3)), (["--spacing", "4, 0.5, 1"], (4, 0.5, 1))):
        mesh, report, *_ = extract(tmp_path / "a.nii.gz", "--level", 0, *options)
        assert_allclose(mesh.center_mass, [10 + b * CENTRE[1], 20 + a * CENTRE[0], 30 + c * CENTRE[2]], atol=0.05)
        assert mesh.volume > 0 and report["spacing"] == [a, b, c]


def test_a_tiff_stack_has_x_across(extract, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BALL)
    mesh, *_ = extract(tmp_path / "a.tif", "--level", 0, "--spacing", "1,1,2")
    assert_allclose(mesh.center_mass, CENTRE[::-1] * [1, 1, 2], atol=0.05)
    assert mesh.volume > 0


def test_inside_and_closed(extract):
    assert not extract(1 - BALL[:10], "--level", 1, "--inside", "below")[0].is_watertight
    mesh, *_ = extract(-1 - BALL[:10], "--level", -1, "--inside", "below", "--closed")
    assert mesh.is_watertight and 600 < mesh.volume < 900


@pytest.mark.parametrize(
    ("name", "level"), [("CT_pitch.nii.gz", 150), ("anatomical.nii", 8000), ("BallBinary30x30x30_gz.nrrd", 128)]
)
def test_real_volumes_give_closed_outward_surfaces(extract, data, name, level):
    mesh, *_ = extract(data / "volumes" / name, "--level", level, "--closed")
    assert mesh.is_watertight and mesh.volume > 0


def test_nan_cells_are_counted(extract):
    volume = BALL.copy()
    volume[2, 11, 13] = np.nan
    _, report, output, _ = extract(volume, "--level", 0)
    assert report["skipped_cells"] == 8 and "8 cells skipped" in output


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([np.nan, -np.inf, -0.1, 2.5], "runs from -0.1 to 2.5"),
        (np.int16([-1024, 30]), "runs from -1024 to 30"),
        ([True, False], "runs from 0 to 1"),
        (np.uint8([7]), "every value is 7"),
    ],
)
def test_a_level_outside_the_data_names_its_range(extract, values, words):
    mesh, report, _, errors = extract(np.resize(values, (4, 5, 6)), "--level", 300)
    assert mesh.is_empty and report["triangles"] == 0
    assert words in errors and words in report["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("none.nii out.vtk --level 0", "expected one of .obj, .ply, .stl, .glb"),
        ("none.nii none/out.ply --level 0", "folder none does not exist"),
        ("none.nii out.ply --level 0 --json none/a.json", "folder none does not exist"),
        ("none.nii out.ply --level 0", "none.nii: no such file"),
        ("ball.npy out.ply --level 0 --json ball.npy", "would be overwritten"),
        ("ball.npy out.ply", "--level"),
        ("ball.npy out.ply --level nan", "--level: expected a finite number"),
        ("ball.npy out.ply --level 0 --inside under", "expected one of above, below"),
        ("ball.npy out.ply --level 0 --spacing 0,5,1,1", "--spacing: expected three positive numbers"),
        ("ball.npy out.ply --level 0 --spacing 1,0,1", "--spacing: expected three positive numbers"),
        ("ball.npy out.ply --level 0 --device metal", "no API is called 'metal'"),
        ("flat.npy out.ply --level 0", "flat.npy: is flat"),
        ("nan.npy out.ply --level 0", "nan.npy: has no values but NaN"),
    ],
)
def test_bad_usage_and_input(command, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, values in {"ball": BALL, "flat": BALL[:1], "nan": BALL * np.nan}.items():
        np.save(name, values)
    status, output, errors = command("isosurface", *arguments.split())
    assert (status, output) == (2, "") and cause in errors
    assert len(list(tmp_path.iterdir())) == 3


def test_a_failed_run_exits_with_1(command, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise vkc.DeviceLostError("the device was lost")

    np.save(tmp_path / "a.npy", BALL)
    monkeypatch.setattr("vkcompute.mesh._cubes.Slab", fail)
    status, _, errors = command("isosurface", tmp_path / "a.npy", tmp_path / "a.ply", "--level", 0)
    assert status == 1 and errors.endswith("vkcompute: the device was lost\n")
    assert not (tmp_path / "a.ply").exists()


def test_help_loads_no_library_of_a_format():
    output = python("""
        import sys, vkcompute.cli
        vkcompute.cli.main(["isosurface", "--help"])
        print({"trimesh", "nibabel", "nrrd"} & {*sys.modules})
    """)
    assert "--level" in output and output.endswith("set()\n")


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 2.0**-135), ("f8", 1e-50), ("f8", 1e200)])
def test_values_at_the_ends_of_float32_and_beyond(extract, dtype, scale):
    mesh, *_ = extract((BALL.astype("f8") * scale).astype(dtype), "--level", scale)
    assert_allclose(np.linalg.norm(mesh.vertices - CENTRE, axis=1), 6, atol=0.03)


def test_a_slope_that_takes_the_values_beyond_float32(extract, tmp_path):
    image = nibabel.Nifti1Image(np.rint(BALL * 1000).astype("i2"), np.eye(4))
    image.header.set_slope_inter(1e37, 0)
    nibabel.save(image, tmp_path / "steep.nii")
    mesh, *_ = extract(tmp_path / "steep.nii", "--level", 1e40)
    assert_allclose(np.linalg.norm(mesh.vertices - CENTRE, axis=1), 6, atol=0.03)
