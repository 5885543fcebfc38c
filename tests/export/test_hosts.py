"""The example hosts replay what `vkcompute export` writes, and give the library's answers."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from export.hosts import VALIDATING, manifest_of
from support import ROOT
from toolchain.translate.tools import missing

import vkcompute as vkc
from vkcompute import cli

IMAGE = np.random.default_rng(1).integers(256, size=(37, 51, 3), dtype=np.uint8)


def exported(factory, *arguments):
    folder = factory.mktemp("bundle")
    targets = ["--target", "spirv,opencl,cuda" + ",opengl" * bool(shutil.which("spirv-cross"))]
    assert cli.main(["export", arguments[0], str(folder), *arguments[1:], *targets]) == 0
    return folder


@pytest.fixture(scope="module")
def blur(tmp_path_factory):
    return exported(tmp_path_factory, "filter", "--shape=37x51x3", "--gaussian=1", "--box=3", "--mode=mirror")


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    options = ["--shape=24x21x27", "--level=0.25", "--max-triangles=9000", "--spacing=1,2,0.5", "--inside=below"]
    return exported(tmp_path_factory, "marching-cubes", *options)


@pytest.fixture
def kp():
    importlib.util.find_spec("kp") or missing("kp (`make kompute`)")


def assert_is_blurred(result):
    """Another compiler may fuse other products, and so round a sum that is near a half the other way."""
    expected = vkc.image.box(vkc.image.gaussian(IMAGE, 1, "mirror"), 3, "mirror")
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert np.abs(result.astype(int) - expected).max() <= 1 and (result != expected).mean() < 0.002


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | VALIDATING)


def test_the_filter(replay, blur):
    assert_is_blurred(replay(blur, image=IMAGE)["result"])


def test_marching_cubes(replay, cubes):
    i, j, k = np.ogrid[:24, :21, :27]
    waves = (np.sin(i / 3) * np.cos(j / 4) + np.sin(k / 2.5)).astype(np.float32)
    waves[5, 6, 7] = np.nan
    ball = (np.sqrt((i - 11) ** 2 + (j - 10) ** 2 + (k - 12) ** 2) - 7).astype(np.float32)
    for volume in (waves, ball):
        made = replay(cubes, volume=volume)
        mesh = vkc.mesh.marching_cubes(volume, 0.25, (1, 2, 0.5), inside="below")
        counts = [made[name] for name in ("vertex_count", "triangle_count", "overflow", "skipped_cells")]
        assert counts == [len(mesh.vertices), len(mesh.faces), 0, mesh.skipped_cells] and len(mesh.faces) > 1000
        np.testing.assert_array_equal(made["faces"][: len(mesh.faces)], mesh.faces)
        assert (made["faces"][len(mesh.faces) :] == -1).all()
        np.testing.assert_allclose(made["vertices"][: len(mesh.vertices)], mesh.vertices, rtol=0, atol=1e-5)
        np.testing.assert_allclose(made["normals"][: len(mesh.vertices)], mesh.normals, rtol=0, atol=1e-5)


def test_the_bundles_suit_any_gpu(blur, cubes):
    for needs in (manifest_of(folder)["needs"] for folder in (blur, cubes)):
        assert (needs["features"], needs["vulkan"]) == ([], "1.1")
        assert needs["shared_bytes"] <= 32 << 10 and needs["buffers"] <= 8 and needs["group_invocations"] <= 256


@pytest.mark.parametrize("program", ["vulkan_host", "opengl_host"])
def test_a_c_host_says_what_is_wrong(programs, blur, tmp_path, program):
    def run(*arguments):
        done = subprocess.run([programs / program, *arguments], capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "short").write_bytes(bytes(5))
    (tmp_path / "manifest.json").write_text(json.dumps(manifest_of(blur) | {"format": 3}))
    assert run("--help")[0] == 0 and "Example:" in run("--help")[1]
    for arguments, cause in [
        ([blur], "give the input image"),
        ([blur, "image=short"], "has 5 bytes, and image takes 5661"),
        ([blur, "image=short", "other=x"], "no output other"),
        (["nowhere"], "nowhere/manifest.json: No such file"),
        (["."], "not a bundle of format 1 or 2"),
    ]:
        status, message = run(*arguments)
        assert status == 2 and cause in message


def test_kompute_runs_the_filter(kp, blur, cubes, tmp_path):
    np.save(tmp_path / "image.npy", IMAGE)
    done = example("kompute_host.py", blur, tmp_path / "image.npy", tmp_path / "result.npy")
    assert done.returncode == 0 and "Validation Error" not in done.stdout, done.stdout + done.stderr
    assert_is_blurred(np.load(tmp_path / "result.npy"))
    done = example("kompute_host.py", cubes, tmp_path / "image.npy", tmp_path / "result.npy")
    assert done.returncode == 2 and "not a filter" in done.stderr
    done = example("kompute_host.py", ROOT / "tests/export/format-2", tmp_path / "image.npy", tmp_path / "result.npy")
    assert "has textures, samplers, arrays of bindings, indirect dispatches, buffer references, which" in done.stderr


def test_kompute_is_a_peer_for_launches_and_transfers(kp, command, tmp_path):
    cases = "engine/round-trip,engine/launch,engine/replay"
    status, _, _ = command("bench", "--quick", "--peers", "--only", cases, "--device=vulkan", "--json", tmp_path / "a")
    report = json.loads((tmp_path / "a").read_text())
    assert status == 0 and report["machine"]["libraries"]["kp"] and len(report["results"]) >= 3
    for result in report["results"]:
        assert any(peer["name"].startswith("Kompute") and peer["ms"] for peer in result["peers"]), result["peers"]


def test_arrays_of_cupy_and_torch_go_through_a_kernel_without_a_copy():
    if not any(device.api == "cuda" for device in vkc.devices()):
        pytest.skip("there is no CUDA device")
    done = example("zero_copy.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("without a copy") == 1 + bool(importlib.util.find_spec("torch"))
