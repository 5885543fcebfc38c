"""build_shaders.py, run on a small tree of its own."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest

import vkcompute as vkc

SCRIPT = Path(__file__).parents[2] / "build_shaders.py"
SOURCES = {
    "common/size.glsl": "#define SIZE 4\n",
    "common/group.glsl": '#include "size.glsl"\nlayout(local_size_x = SIZE) in;\n',
    "family/includer.comp": '#version 450\n#include "../common/group.glsl"\nvoid main() {}\n',
    "family/alone.comp": "#version 450\nvoid main() {}\n",
}


class Tree:
    def __init__(self, root, monkeypatch):
        self.shaders, self.built, self.compiled = root / "shaders", root / "vkcompute" / "spirv", []
        for name, text in SOURCES.items():
            (self.shaders / name).parent.mkdir(parents=True, exist_ok=True)
            (self.shaders / name).write_text(text)
        spec = importlib.util.spec_from_file_location("build_shaders", SCRIPT)
        self._script, self._monkeypatch = importlib.util.module_from_spec(spec), monkeypatch
        spec.loader.exec_module(self._script)
        compile_glsl = self._script.compile_glsl

        def counted(text, name, *rest):
            self.compiled.append(Path(name).stem)
            return compile_glsl(text, name, *rest)

        self._script.__file__, self._script.compile_glsl = str(root / SCRIPT.name), counted

    def run(self, *arguments):
        """The exit status, and the shaders that were compiled."""
        self.compiled = []
        self._monkeypatch.setattr(sys, "argv", [SCRIPT.name, *arguments])
        return self._script.main(), self.compiled

    def output(self):
        return {path.name: path.read_bytes() for path in self.built.rglob("*.*")}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    made = Tree(tmp_path, monkeypatch)
    assert made.run() == (0, ["alone", "includer"])
    return made


def test_nothing_is_compiled_twice(tree):
    (tree.shaders / "family/alone.comp").touch()
    assert tree.run() == tree.run("--check") == (0, [])


def test_a_nested_include_rebuilds_only_those_that_have_it(tree):
    (tree.shaders / "common/size.glsl").write_text("#define SIZE 8\n")
    assert tree.run() == (0, ["includer"])
    assert vkc.Shader.load(tree.built / "family/includer.spv").group_size == (8, 1, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: (tree.shaders / "family/alone.comp").write_text("#version 460\nvoid main() {}\n"),
        lambda tree: (tree.shaders / "family/alone.comp").unlink(),
        lambda tree: (tree.built / "family/alone.spv").write_bytes(b"damaged"),
        lambda tree: (tree.built / "family/alone.spv").unlink(),
        lambda tree: (tree.built / "manifest.json").unlink(),
    ],
    ids=["edited", "removed", "damaged output", "no output", "no manifest"],
)
def test_check_finds_what_is_stale_and_changes_nothing(tree, change, capsys):
    change(tree)
    before = tree.output()
    assert tree.run("--check") == (1, [])
    assert "stale: family/alone" in capsys.readouterr().err
    assert tree.output() == before
    assert tree.run()[0] == 0
    assert tree.run("--check") == (0, [])
    assert ("alone.spv" in tree.output()) == (tree.shaders / "family/alone.comp").exists()


def test_an_error_names_its_line_and_keeps_the_old_output(tree, capsys):
    before = tree.output()
    (tree.shaders / "family/alone.comp").write_text("#version 450\nvoid main() { nothing; }\n")
    assert tree.run() == (1, ["alone"])
    assert capsys.readouterr().err.startswith("shaders/family/alone.comp:2: 'nothing'")
    assert tree.output() == before


def test_one_source_builds_a_module_for_each_of_its_build_lines(tree):
    lines = "// build family/narrow: SIZE=2\n// build cpu/wide: SIZE=8 SPARE=1\n"
    (tree.shaders / "family/alone.comp").write_text(
        f"#version 450\n{lines}layout(local_size_x = SIZE) in;\nvoid main() {{}}\n"
    )
    assert tree.run() == (0, ["alone", "alone"]) and tree.run("--check") == (0, [])
    sizes = {path.stem: vkc.Shader.load(path).group_size[0] for path in tree.built.rglob("*.spv")}
    assert sizes == {"narrow": 2, "wide": 8, "includer": 4}


def test_the_numbers_of_a_file_are_worked_out_as_glsl_would(tree):
    (tree.shaders / "family/alone.comp").write_text(
        """#version 450
layout(constant_id = 0) const uint K = 1u;
const uint EACH = 15u, TILE = 256u * EACH / 7u, NONE = ~0u;  // const uint REMARK = 1u;
const uint ROWS = K + 1u, MOST = max(EACH, 2u);
const float HALF = 1.0 / 2.0;
#ifdef WIDE
const int BITS = 64;
#else
const int BITS = 32;
#endif
void main() {}
"""
    )
    tree.run()
    numbers = json.loads((tree.built / "manifest.json").read_text())["numbers"]
    assert numbers == {"family/alone.comp": {"EACH": 15, "TILE": 548, "NONE": 2**32 - 1, "HALF": 0.5}}


def test_a_shader_that_needs_a_newer_glslang_is_named_and_holds_up_no_other(tree, capsys):
    before = tree.output()["alone.spv"]
    (tree.shaders / "family/alone.comp").write_text("#version 450\n#extension GL_EXT_later : require\nvoid main() {}\n")
    (tree.shaders / "common/size.glsl").write_text("#define SIZE 8\n")
    assert tree.run() == (1, ["alone", "includer"])
    message = capsys.readouterr().err
    assert message.startswith("family/alone has changed and needs a newer glslang") and "GL_EXT_later" in message
    assert tree.output()["alone.spv"] == before
    (tree.shaders / "family/alone.comp").write_text(SOURCES["family/alone.comp"])
    assert tree.run() == tree.run("--check") == (0, [])
