"""Compiling GLSL: includes, defines and messages."""

import re
import subprocess

import pytest

import vkcompute as vkc
from vkcompute.toolchain import compilers

SIZED = "#version 450\n{}\nlayout(local_size_x = SIZE) in;\nvoid main() {{}}\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_includes_are_found_beside_the_file_and_then_in_order(tmp_path):
    source = write(tmp_path / "a folder" / "main.comp", SIZED.format('#include "size.glsl"'))
    headers = [write(tmp_path / name / "size.glsl", f"#define SIZE {len(name)}\n") for name in ("a folder", "b", "cc")]
    for header in headers:
        shader = vkc.Shader.load(source, include_dirs=[tmp_path / "b", tmp_path / "cc"])
        assert shader.group_size[0] == len(header.parent.name)
        header.unlink()
    with pytest.raises(vkc.ShaderError, match=r"main\.comp:2:.*size\.glsl"):
        vkc.Shader.load(source)


def test_an_include_is_relative_to_the_file_that_has_it(tmp_path):
    write(tmp_path / "common" / "outer.glsl", '#include "inner.glsl"\n')
    write(tmp_path / "common" / "inner.glsl", "#define SIZE 7\n")
    source = write(tmp_path / "family" / "main.comp", SIZED.format('#include "../common/outer.glsl"'))
    assert vkc.Shader.load(source).group_size[0] == 7


@pytest.mark.parametrize(
    ("defines", "size"), [({"SIZE": 5}, 5), ({"SIZE": "(2 + N)", "N": 4}, 6), ({"SIZE": "(B ? 2 : 3)", "B": False}, 3)]
)
def test_defines(defines, size):
    assert vkc.Shader.from_glsl(SIZED.format(""), defines=defines).group_size[0] == size


@pytest.mark.parametrize("defines", [{"A B": 1}, {"": 1}, {"A": "1\n2"}, {"A": "1 \\"}, {3: 1}])
def test_bad_defines(defines):
    with pytest.raises(vkc.ArgumentError, match="defines: expected an identifier and one line"):
        vkc.Shader.from_glsl(SIZED.format(""), defines=defines)


@pytest.mark.parametrize(
    "head",
    [
        "#version 450\n\n\n",
        "\ufeff#version 450\r\n\r\n\r\n",
        "// #version 100\n\n  #  version 450 core // why\n",
        "/*\n#version 100 */\n#version 450\n",
        "#version 450 /* a comment\nthat runs on */\n\n",
    ],
)
def test_an_error_has_its_file_and_line(tmp_path, head):
    source = write(tmp_path / "broken.comp", head + "void main() { nothing = 1; }")
    with pytest.raises(vkc.ShaderError, match=rf"^{re.escape(str(source))}:4: 'nothing' : undeclared identifier$"):
        vkc.Shader.load(source, defines={"A": 1, "B": 2})


def test_an_error_in_an_include_names_the_include(tmp_path):
    write(tmp_path / "size.glsl", "\n\nint f() { return nothing; }\n")
    with pytest.raises(vkc.ShaderError, match=r"size\.glsl:3: 'nothing'"):
        vkc.Shader.load(write(tmp_path / "main.comp", SIZED.format('#include "size.glsl"')))


@pytest.mark.parametrize(("text", "message"), [("", "mine:1: no #version"), ("#version 450", "mine: .*entry point")])
def test_an_incomplete_shader(text, message):
    with pytest.raises(vkc.ShaderError, match=message):
        vkc.Shader.from_glsl(text, name="mine")


def test_without_the_compiler(tmp_path, monkeypatch):
    built = tmp_path / "built.spv"
    built.write_bytes(vkc.Shader.from_glsl(SIZED.format("#define SIZE 9")).spirv)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(vkc.UnavailableError, match=r"needs glslang.*apt-get install glslang-tools"):
        vkc.Shader.from_glsl(SIZED.format(""))
    assert vkc.Shader.load(built).group_size == (9, 1, 1)


def test_a_compiler_that_cannot_start(tmp_path, monkeypatch):
    write(tmp_path / "glslang", "not a program").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(vkc.UnavailableError, match=r"mine: .*glslang cannot be run"):
        vkc.Shader.from_glsl(SIZED.format(""), name="mine")


def test_a_compiler_that_does_not_finish(monkeypatch):
    def run(command, timeout, **options):
        raise subprocess.TimeoutExpired(command, timeout)

    monkeypatch.setattr(compilers.subprocess, "run", run)
    with pytest.raises(vkc.ShaderError, match="mine: glslang did not finish"):
        vkc.Shader.from_glsl(SIZED.format(""), name="mine")


@pytest.mark.parametrize("given", [{"defines": ["N=4"]}, {"include_dirs": 3}, {"include_dirs": [None]}])
def test_an_option_of_the_wrong_type(given):
    with pytest.raises(vkc.ArgumentTypeError, match=f"{min(given)}: expected a"):
        vkc.Shader.from_glsl(SIZED.format(""), **given)


def test_a_missing_file(tmp_path):
    with pytest.raises(vkc.MissingFileError, match=r"absent\.comp"):
        vkc.Shader.load(tmp_path / "absent.comp")


@pytest.mark.parametrize("line", ['#include "size.glsl"', '#if 1\n#include "size.glsl"\n#endif'])
@pytest.mark.parametrize(("encoding", "cause"), [("utf-8-sig", "without BOM"), ("utf-16", "not UTF-8")])
def test_an_include_as_windows_saves_it(tmp_path, line, encoding, cause):
    (tmp_path / "size.glsl").write_text("#define SIZE 7\n", encoding)
    with pytest.raises(vkc.Error, match=rf"size\.glsl.*{cause}"):
        vkc.Shader.load(write(tmp_path / "main.comp", SIZED.format(line)))


def test_a_loop_of_includes_needs_a_guard(tmp_path):
    source = write(tmp_path / "main.comp", SIZED.format('#include "a.glsl"\n#include "a.glsl"'))
    write(tmp_path / "b.glsl", '#include "a.glsl"\n')
    write(tmp_path / "a.glsl", '#ifndef SIZE\n#define SIZE 7\n#include "b.glsl"\n#endif\n/*\n#include "a.glsl"\n*/\n')
    assert vkc.Shader.load(source).group_size[0] == 7
    write(tmp_path / "a.glsl", '#include "b.glsl"\n')
    with pytest.raises(vkc.ShaderError, match=r"a\.glsl: includes itself, through b\.glsl"):
        vkc.Shader.load(source)


def test_two_slashes_in_an_includes_name_start_no_comment(tmp_path, monkeypatch):
    monkeypatch.setattr(compilers, "_SECONDS", 2)
    write(tmp_path / "a.glsl", '#include ".//a.glsl"\n')
    with pytest.raises(vkc.ShaderError, match=r"a\.glsl: includes itself"):
        vkc.Shader.from_glsl(SIZED.format('#include "a.glsl"'), include_dirs=[tmp_path])


def test_a_title_above_the_version_has_its_file_and_line():
    with pytest.raises(vkc.ShaderError, match=r"^mine:1:"):
        vkc.Shader.from_glsl("My shader\n" + SIZED.format(""), name="mine")


@pytest.mark.parametrize("behaviour", ["require", "enable"])
def test_an_unknown_extension_names_the_version_of_glslang(behaviour):
    text = f"#version 450\n#extension GL_EXT_of_the_future : {behaviour}\nvoid main() {{ future(); }}"
    with pytest.raises(vkc.ShaderError, match=r"mine: glslang \d+\.\S+ does not know GL_EXT_of_the_future.*newer"):
        vkc.Shader.from_glsl(text, name="mine")
