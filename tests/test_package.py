"""The package as its users get it: installed, through its plugin, and as the examples and the manual show it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, python

import vkcompute as vkc
from vkcompute.toolchain.shader import shipped

PAGES_WITH_CODE = (
    "arrays",
    "textures",
    "calls",
    "tuning",
    "engine",
    "filters",
    "checking",
    "meshes",
    "geo",
    "primitives",
    "render",
    "embedding",
    "portability",
    "scaling",
)


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_runs_the_benchmark_and_exports_with_no_compiler(tmp_path):
    (tmp_path / "ld").symlink_to(shutil.which("ld"))  # PoCL links with it
    bare = os.environ | {"PATH": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")}
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT, env=bare)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    run(sys.executable, "-m", "zipfile", "-e", wheel, tmp_path / "site")
    assert str(tmp_path) in run(sys.executable, "-c", "import vkcompute; print(vkcompute)", cwd=tmp_path, env=bare)
    options = ["--quick", "--only", "image/box-7", "--json", "a.json"]
    run(sys.executable, "-m", "vkcompute.bench", *options, cwd=tmp_path, env=bare)
    assert [result["ok"] for result in json.loads((tmp_path / "a.json").read_text())["results"]] == [True] * len(
        vkc.devices()
    )
    run(sys.executable, "-m", "vkcompute", "export", "image/box", "box", cwd=tmp_path, env=bare)
    assert vkc.Shader.load(tmp_path / "box/image_box.comp").constants == shipped("image/box").constants


def test_the_plugin_runs_a_test_on_each_device():
    pytest_ = (sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", ROOT / "examples")
    output = run(*pytest_)
    assert all(f"test_on_each_device[{device.id}] PASSED" in output for device in vkc.devices())
    output = run(*pytest_, "--vkc-device", "vulkan:0")
    assert "2 passed" in output and "nothing was cross-checked" in output


def test_the_plugin_fails_only_the_tests_that_lack_their_device(tmp_path):
    (tmp_path / "test_a.py").write_text("def test_with(vkc_device): pass\ndef test_without(): pass")
    done = subprocess.run([sys.executable, "-m", "pytest", "--vkc-device=cuda:99"], capture_output=True, cwd=tmp_path)
    assert b"1 passed, 1 error" in done.stdout and b"cuda:99" in done.stdout


def test_the_example():
    assert run(sys.executable, ROOT / "examples/saxpy.py").count("y[0] = 12.0") == len(vkc.devices())


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{name}.md" for name in PAGES_WITH_CODE)],
)
def test_the_manuals_code_runs(page, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    monkeypatch.chdir(ROOT)
    python("\n".join(blocks))
