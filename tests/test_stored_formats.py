"""What the first release (68dd982) stored still opens, and what is written today has all its fields.

Its files are in `format-1/`. Its bundle is in `export/format-1/`, and its scene in `render/formats/version1/`.
A bundle of format 2 is in `export/format-2/`.
"""

import json
import shutil
from pathlib import Path

from support import ROOT

import vkcompute as vkc

STORED = Path(__file__).parent / "format-1"


def fields(value, path=""):
    """The path of every field."""
    if isinstance(value, list):
        return {each for item in value for each in fields(item, f"{path}[]")}
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in {f"{path}.{key}", *fields(item, f"{path}.{key}")}}
    return set()


def assert_has_the_fields_of(new, old):
    new, old = (json.loads(path.read_text("utf-8")) for path in (new, old))
    assert new["format"] == old["format"] and not fields(old) - fields(new)


def test_a_benchmark_report(command, tmp_path):
    old, new = STORED / "benchmark.json", tmp_path / "new.json"
    assert command("bench", "--quick", "--only", "engine/copy", "--device", "vulkan", "--json", new)[0] == 0
    assert_has_the_fields_of(new, old)
    status, output, _ = command("bench", "--compare", old, new)
    assert status == 0 and "engine/copy" in output


def test_a_check_report(command, tmp_path):
    assert command("check", "--only", "engine/copy", "--device", "vulkan", "--json", tmp_path / "new.json")[0] == 0
    assert_has_the_fields_of(tmp_path / "new.json", STORED / "check.json")


def test_an_exported_shader_can_be_exported_over(tmp_path):
    folder = shutil.copytree(STORED / "shader", tmp_path / "shader")
    vkc.export.shader(vkc.Shader.load(ROOT / "examples/saxpy.comp"), folder, targets=["spirv"])
    assert_has_the_fields_of(folder / "manifest.json", STORED / "shader/manifest.json")


def test_a_variogram_model():
    near = vkc.geo.Variogram("spherical", 2.0, 30.0, nugget=0.5, angles=30, ratios=0.5)
    assert vkc.geo.Variogram.load(STORED / "variogram.json") == near + vkc.geo.Variogram("exponential", 1.0, 100.0)
