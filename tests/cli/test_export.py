"""`vkcompute export`. What it writes is tried in tests/export."""

import json

import pytest
from support import NO_DRIVERS, ROOT, python

import vkcompute as vkc

SAXPY = ROOT / "examples/saxpy.comp"


def test_the_list(command, tmp_path):
    status, output, _ = command("export", "--list", "--json", tmp_path / "a.json")
    rows = {line.split()[0]: line for line in output.splitlines() if line}
    assert status == 0 and set(vkc.export.names()) < set(rows) and "marching-cubes" in output
    assert "float64" in rows["geo/tall_dots64"] and "float64" not in rows["geo/tall_dots32"]
    listed = json.loads((tmp_path / "a.json").read_text())
    assert listed["format"] == 1 and [shader["name"] for shader in listed["shaders"]] == vkc.export.names()


def test_a_file_with_macros_includes_and_constants(command, tmp_path, one_device):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/k.glsl").write_text("layout(constant_id = 0) const int K = 1;")
    source = '#version 450\n#include "k.glsl"\nlayout(local_size_x = N) in; void main() { int k = K; }'
    (tmp_path / "my shader.comp").write_text(source)
    options = ["-D", "N=32", "-I", tmp_path / "lib", "--constant", "K=-3", "--target", "glsl,cuda", "--target=spirv"]
    options += ["--device", one_device.id, "--json", tmp_path / "a.json"]
    status, output, _ = command("export", tmp_path / "my shader.comp", tmp_path / "out", *options)
    assert status == 0 and "my_shader.cu" in output
    shader = vkc.Shader.load(tmp_path / "out/my_shader.comp")
    assert (shader.group_size, shader.constants[0].default) == ((32, 1, 1), -3)
    assert (tmp_path / "a.json").read_text() == (tmp_path / "out/manifest.json").read_text()


def test_a_refusal_is_shown_and_the_rest_written(command, tmp_path):
    status, output, _ = command("export", "geo/narrow", tmp_path)
    assert status == 0 and "metal  refused: needs float64" in output and (tmp_path / "geo_narrow.cu").exists()


def test_a_bundle_needs_no_driver_and_is_the_same_with_one(command, tmp_path):
    arguments = ["export", "filter", "--shape=90x80", "--dtype=float32", "--sharpen", "--amount=2", "--target=spirv"]
    python(f"from vkcompute import cli; cli.run({[*arguments, str(tmp_path / 'a')]})", **NO_DRIVERS)
    status, output, _ = command(*arguments, tmp_path / "b")
    assert status == 0 and "output result: 90×80 float32" in output
    assert (tmp_path / "a/manifest.json").read_text() == (tmp_path / "b/manifest.json").read_text()


def test_a_large_image_is_cut_to_what_any_device_binds(command, tmp_path):
    assert command("export", "filter", tmp_path, "--shape=9000x9000x3", "--box=5", "--target=spirv")[0] == 0
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["needs"]["binding_bytes"] <= 128 << 20 < manifest["inputs"]["image"]["bytes"]
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give what to export and a folder"),
        (["image/box"], "give what to export and a folder"),
        (["--list", "image/box"], "--list goes with nothing"),
        (["image/boxes", "out"], "nearest: image/box"),
        (["box", "out"], "nearest: image/box"),
        (["marching_cubes", "out", "--shape", "9x9x9"], "nearest: marching-cubes"),
        (["absent.comp", "out"], "absent.comp: no such file"),
        (["image/box", "out", "--target", "msl"], "expected one of glsl"),
        (["image/box", "out", "--constant", "THREADS"], "expected NAME=VALUE"),
        (["image/box", "out", "--constant", "THREADS=1.5"], "THREADS: expected int32"),
        (["image/box", "out", "--constant", "THREADS=4096", "--device", "vulkan"], "allows"),
        (["image/box", "out", "-D", "N"], "--define is for a file, not for a shipped shader"),
        (["image/box", "out", "--json", "manifest.json/a"], "does not exist"),
        (["image/box", ".", "--json", "manifest.json"], "is within"),
        (["geo/narrow", "out", "--target", "metal"], "cannot be exported as metal: needs float64"),
        ([SAXPY, "out", "--level", "1"], "--level is for the marching-cubes bundle"),
        (["filter", "out", "--box", "3"], "give the image's shape"),
        (["filter", "out", "--shape", "9x9"], "give at least one filter"),
        (["filter", "out", "--shape", "0x9", "--box", "3"], "no size of 0"),
        (["filter", "out", "--shape", "9x9x5", "--box", "3"], "1 to 4 channels"),
        (["filter", "out", "--shape", "99999x99999", "--box", "3"], "--shape: 99999x99999"),
        (["filter", "out", "--shape", "9x9", "--box", "3", "--dtype", "int64"], "expected uint8, uint16 or float32"),
        (["filter", "out", "--shape", "9x9", "--box", "3", "--amount", "2"], "--amount applies to --sharpen"),
        (["marching-cubes", "out", "--shape", "9x9x9"], "needs a level and a capacity"),
        (["marching-cubes", "out", "--shape", "9x9", "--level", "0", "--max-triangles", "9"], "three axes"),
    ],
)
def test_bad_input(command, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    status, _, errors = command("export", *arguments)
    assert status == 2 and cause in errors and not list(tmp_path.iterdir())


def test_a_file_that_is_read_is_not_written_over(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("export", SAXPY, "first", "--target", "glsl")[0] == 0
    (tmp_path / "taps").write_text("1 2 1")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    for arguments, cause in [
        (["first/saxpy.comp", "out", "--json", "first/saxpy.comp"], "is named twice"),
        (["filter", "out", "--shape", "9x9", "--taps", "taps", "--json", "taps"], "is named twice"),
        (["first/saxpy.comp", "first", "--target", "spirv"], "which is being read"),
    ]:
        status, _, errors = command("export", *arguments)
        assert status == 2 and cause in errors
        assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
