"""Every form of an exported shader is taken by a real compiler, where there is one, and keeps its meaning."""

import re
import shutil
import struct
import subprocess

import numpy as np
import pytest
from export.hosts import manifest_of
from support import glsl
from toolchain.translate.tools import compiled, corpus, missing, ptx_of, validation_errors

import vkcompute as vkc
from vkcompute.export import _cross, _hlsl, describe
from vkcompute.toolchain.lowering import Target, lowered
from vkcompute.toolchain.shader import shipped

pytestmark = pytest.mark.usefixtures("spirv_cross")

TARGETS = ["glsl", "spirv", "header", "cuda", "opencl", "opengl", "hlsl", "metal"]
Y = "layout(binding = 0) buffer Y { float y[]; };"


def file_of(folder, target):
    return folder / manifest_of(folder)["targets"][target]["file"]


def alone(folder):
    """The exported GLSL compiled by stock glslang, with no folder to include from."""
    return vkc.Shader(compiled(file_of(folder, "glsl").read_text(), "--target-env", "vulkan1.1"), "alone")


def described(shader):
    return repr(describe.interface(shader) | {"name": "", "shared": shader.shared_bytes})


def gcc(source, *options):
    program = shutil.which("gcc") or missing("gcc")
    done = subprocess.run([program, "-Wall", "-Werror", *options, "-"], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def assert_is_c(header):
    gcc("", "-fsyntax-only", "-std=c99", "-pedantic", "-include", header, "-x", "c")


@pytest.mark.parametrize("name", vkc.export.names())
def test_a_shipped_shader_is_exported_or_refused_with_the_reason(name, tmp_path):
    shader, manifest = shipped(name), vkc.export.shader(name, tmp_path)
    targets, refused = manifest["targets"], manifest["refused"]
    assert manifest == manifest_of(tmp_path) and sorted([*targets, *refused]) == sorted(TARGETS)
    if shader.features:
        assert set(refused) <= {"opengl", "hlsl", "metal"} and all(refused.values())
    else:
        assert not refused and targets["opengl"]["checked"] and targets["hlsl"]["checked"]
    assert not targets["glsl"]["decompiled"]
    if "cooperative_matrix" in shader.features:  # which Debian 12's glslang and spirv-val do not know
        without_matrices = Target(shader.features - {"cooperative_matrix"} | {"subgroup_shuffle"}, 32)
        assert validation_errors(lowered(shader, without_matrices).spirv) == ""
    else:
        assert described(alone(tmp_path)) == described(shader)
        assert validation_errors(file_of(tmp_path, "spirv").read_bytes()) == ""
    assert_is_c(file_of(tmp_path, "header"))
    assert f".entry {targets['cuda']['entry']}(" in ptx_of(file_of(tmp_path, "cuda").read_text())
    used = [buffer.access != "none" for buffer in shader.buffers]
    for target in targets.keys() & {"opengl", "hlsl", "metal"}:
        assert all(slot["name"] for slot, is_used in zip(targets[target]["slots"], used, strict=False) if is_used)


def test_constants_reach_every_form(tmp_path):
    constants = {"THREADS": 96, "CHANNELS": 4, "WIDTH": 5}
    manifest = vkc.export.shader("image/box", tmp_path, constants=constants)
    wanted = shipped("image/box").specialized(**constants)
    assert manifest["group_size"] == [96, 1, 1] and manifest["needs"]["shared_bytes"] == wanted.shared_bytes
    assert constants.items() <= {each["name"]: each["value"] for each in manifest["constants"]}.items()
    assert described(alone(tmp_path)) == described(vkc.Shader.load(file_of(tmp_path, "spirv"))) == described(wanted)
    assert "// " in file_of(tmp_path, "glsl").read_text()
    for target, text in [
        ("header", "IMAGE_BOX_GROUP_SIZE_X 96"),
        ("opencl", "reqd_work_group_size(96, 1, 1)"),
        ("opengl", "local_size_x = 96"),
        ("hlsl", "numthreads(96, 1, 1)"),
        ("metal", "uint3(96u, 1u, 1u)"),
    ]:
        assert text in file_of(tmp_path, target).read_text()
    ptx = ptx_of(file_of(tmp_path, "cuda").read_text())
    assert f".entry {manifest['targets']['cuda']['entry']}(" in ptx and ".maxntid 96" in ptx


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("float", -0.1),
        ("float", float("-inf")),
        ("double", 1e-300),
        ("int", -(2**31)),
        ("uint", 2**32 - 1),
        ("bool", 1),
    ],
)
def test_a_constant_of_any_type_is_set_in_the_source(tmp_path, type_, value):
    shader = glsl(f"layout(constant_id = 7) const {type_} K = {type_}(0); // K = 1;\n{Y}", "y[i] = float(K);")
    manifest = vkc.export.shader(shader, tmp_path, constants={"K": value}, targets=["glsl"])
    assert not manifest["targets"]["glsl"]["decompiled"] and "// K = 1;" in file_of(tmp_path, "glsl").read_text()
    assert alone(tmp_path).constants == shader.specialized(K=value).constants


def test_a_group_size_is_set_in_the_source(tmp_path):
    shader = glsl(Y, "y[i] = 1;", "local_size_x_id = 0, local_size_y = 2")
    manifest = vkc.export.shader(shader, tmp_path, constants={"local_size_x": 48}, targets=["glsl"])
    assert not manifest["targets"]["glsl"]["decompiled"] and alone(tmp_path).group_size == (48, 2, 1)


@pytest.fixture
def included(tmp_path):
    files = {
        "src/main.comp": '\ufeff#version 450\r\n#include "parts/a.glsl" // why\r\n/*\r\n#include "x"\r\n*/\r\n'
        f'#if 0\r\n#include "absent"\r\n#endif\r\n{Y}\r\nvoid main() {{ y[0] = A + B + C + N; }}',
        "src/parts/a.glsl": '#ifndef A\n#define A 1\n#include "b.glsl"\n#include "c.glsl"\n#endif',
        "src/parts/b.glsl": '#include "a.glsl"\n#define B 20  // the near one',
        "lib/b.glsl": "#define B 0",
        "lib/c.glsl": "#define C 300",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return vkc.Shader.load(tmp_path / "src/main.comp", defines={"N": 4000}, include_dirs=[tmp_path / "lib"])


def result_of(shader, device):
    device.kernel(shader)(1, y := device.zeros(1))
    return y.numpy()[0]


def test_includes_and_defines_are_written_out(included, tmp_path, one_device):
    vkc.export.shader(included, tmp_path / "out", targets=["glsl"])
    assert "// the near one" in file_of(tmp_path / "out", "glsl").read_text()
    assert result_of(alone(tmp_path / "out"), one_device) == 4321


def test_source_that_is_no_longer_the_shaders_is_not_passed_off_as_it(included, tmp_path, one_device):
    (tmp_path / "lib/c.glsl").write_text("#define C 500")
    assert vkc.export.shader(included, tmp_path / "out", targets=["glsl"])["targets"]["glsl"]["decompiled"]
    assert result_of(alone(tmp_path / "out"), one_device) == 4321


def test_a_constant_that_a_macro_declares(tmp_path, one_device):
    shader = glsl(f"#define SET(n) layout(constant_id = 0) const int n = 1;\nSET(K)\n{Y}", "y[0] = K;")
    vkc.export.shader(shader, tmp_path, constants={"K": 6}, targets=["glsl"])
    assert result_of(alone(tmp_path), one_device) == 6


def test_a_constant_that_shortens_an_array_moves_nothing(tmp_path):
    blocks = "layout(constant_id = 0) const int N = 4; layout(push_constant) uniform P { float w[N]; float b; };"
    manifest = vkc.export.shader(glsl(Y + blocks, "y[0] = w[N - 1] + b;"), tmp_path, constants={"N": 2})
    assert manifest["push_constants"]["fields"][1]["offset"] == alone(tmp_path).push_constants.fields[1].offset == 16


@pytest.mark.parametrize("members", ["float w[N]; float b;", "Part w[];"])
def test_a_constant_that_makes_members_overlap_is_refused(tmp_path, members):
    part = "layout(constant_id = 0) const int N = 4; struct Part { float values[N]; };"
    shader = glsl(f"{Y} {part} layout(binding = 1) buffer B {{ {members} }};", "y[0] = w.length();")
    with pytest.raises(vkc.UnsupportedError, match="w outgrows its room"):
        vkc.export.shader(shader, tmp_path, constants={"N": 5})
    assert not list(tmp_path.iterdir())


def test_a_nameless_module_of_the_other_byte_order(tmp_path, one_device):
    source = f"#version 450\n{Y} layout(push_constant) uniform P {{ float a; }}; void main() {{ y[0] = a; }}"
    spirv = compiled(source, "-g0")
    manifest = vkc.export.shader(vkc.Shader(np.frombuffer(spirv, "<u4").byteswap().tobytes()), tmp_path)
    assert list(manifest["targets"]) == TARGETS and manifest["buffers"][0]["name"] == "buffer_0"
    assert file_of(tmp_path, "spirv").read_bytes() == spirv  # with its generator, which may tell its language
    assert alone(tmp_path).push_constants.size == 4


def test_the_header_lays_constants_out_as_the_shader_reads_them(tmp_path):
    blocks = """struct Part { vec2 at; int linux; };
        layout(push_constant) uniform P { float auto; vec3 v; Part parts[2]; layout(offset = 80) uint new; };
        layout(binding = 1) uniform U { float weights[2]; mat3 m; } u;"""
    shader = glsl(Y + blocks, "y[0] = auto + u.m[0][0];")
    names = vkc.export.shader(shader, tmp_path / "out", targets=["header"])["targets"]["header"]
    push, uniform = names["push_constants"]["struct"], names["slots"][1]["struct"]
    places = [(push, "v"), (push, "parts[1].linux_"), (push, "new_"), (uniform, "weights[1]"), (uniform, "m[1][2]")]
    program = f"""#include <stddef.h>
        #include <stdio.h>
        #include "tested.h"
        #include "tested.h"
        int main(void) {{
            size_t facts[] = {{{", ".join(f"offsetof({s}, {m})" for s, m in places)}, TESTED_PUSH_BYTES}};
            fwrite(facts, sizeof facts, 1, stdout);
            return !fwrite({names["array"]}, sizeof {names["array"]}, 1, stdout);
        }}"""
    gcc(program, "-I", tmp_path / "out", "-fsyntax-only", "-x", "c++")
    gcc(program, "-I", tmp_path / "out", "-o", tmp_path / "a", "-x", "c")
    assert subprocess.check_output([tmp_path / "a"]) == struct.pack("6N", 16, 56, 80, 16, 56, 84) + shader.spirv


def test_every_matrix_that_lies_by_rows_is_marked(tmp_path):
    blocks = """struct Part { float a; mat3 m; };
        layout(binding = 0, row_major) buffer A { mat3 rows[]; };
        layout(binding = 1) buffer B { mat3 columns[]; };
        layout(binding = 2) buffer C { mat3 first; layout(row_major) Part parts[]; };
        layout(binding = 3, row_major) uniform U { Part part; };"""
    manifest = vkc.export.shader(glsl(blocks, "rows[0] = columns[0] * first * part.m;"), tmp_path, targets=["spirv"])
    rows, columns, mixed = manifest["buffers"]
    first, parts = mixed["dtype"]["fields"]
    (part,) = manifest["uniforms"][0]["fields"]
    for by_rows in (rows, parts["dtype"]["fields"][1], part["dtype"]["fields"][1]):
        assert by_rows["row_major"] is True
    assert not any("row_major" in each for each in (columns, mixed, first, parts, part))


def test_names_that_start_with_a_digit_stay_apart(tmp_path):
    for name in ("3x3", "5x5"):
        vkc.export.shader(vkc.Shader(glsl(Y, "y[0] = 1;").spirv, f"{name}.comp"), tmp_path / name, targets=["header"])
    program = '#include "3x3/shader_3x3.h"\n#include "5x5/shader_5x5.h"\n'
    program += "int main(void) { return shader_3x3_spirv[0] != shader_5x5_spirv[0]; }"
    gcc(program, "-I", tmp_path, "-fsyntax-only", "-x", "c")


def test_names_stay_text(tmp_path):
    spirv = glsl("layout(binding = 0) buffer Y { float abcdefghijk[]; };", "abcdefghijk[0] = 1;").spirv
    name = '../*/ "x"\n#error é'
    manifest = vkc.export.shader(vkc.Shader(spirv.replace(b"abcdefghijk", b'*/"\n#error;'), name), tmp_path / "out")
    assert manifest["name"] == name and manifest["buffers"][0]["name"] == '*/"\n#error;'
    assert [path.name for path in tmp_path.iterdir()] == ["out"] and list(manifest["targets"]) == TARGETS
    for target in set(TARGETS) - {"spirv"}:
        assert "#error" not in file_of(tmp_path / "out", target).read_text()
    assert_is_c(file_of(tmp_path / "out", "header"))


@pytest.mark.parametrize(
    ("name", "target", "reason"),
    [
        ("wide", "metal", "needs float64"),
        ("wide", "hlsl", "a function on doubles"),
        ("narrow", "hlsl", "int8"),
        ("subgroup_clusters", "opencl", "subgroup_clustered"),
        ("subgroup_clusters", "opengl", "SPIRV-Cross: .*subgroup"),
    ],
)
def test_a_target_that_cannot_express_a_shader_is_refused(tmp_path, name, target, reason):
    with pytest.raises(vkc.UnsupportedError, match=f"{name}.comp: cannot be exported as {target}: .*{reason}"):
        vkc.export.shader(corpus(name), tmp_path / "out", targets=["spirv", target])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("target", "fault"), [("opengl", "lost"), ("hlsl", "lost"), ("metal", "atomicAdd")])
def test_broken_output_of_spirv_cross_is_refused(tmp_path, monkeypatch, target, fault):
    honest = _cross._cross
    monkeypatch.setattr(_cross, "_cross", lambda *given: honest(*given) + f"void f() {{\n {fault}(1); }}\n")
    with pytest.raises(vkc.UnsupportedError, match=fault):
        vkc.export.shader("engine/copy", tmp_path, targets=[target])


def test_without_spirv_cross_the_rest_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    manifest = vkc.export.shader("image/box", tmp_path, constants={"CHANNELS": 1})
    assert list(manifest["targets"]) == TARGETS[:5] and "apt-get install spirv-cross" in manifest["refused"]["metal"]
    with pytest.raises(vkc.UnavailableError, match="spirv-cross"):
        vkc.export.shader("image/box", tmp_path, targets=["hlsl"])


def test_hlsl_has_one_resource_on_a_register(tmp_path):
    blocks = f"{Y} layout(binding = 0) buffer W {{ vec4 wide[]; }}; layout(push_constant) uniform P {{ float a; }};"
    manifest = vkc.export.shader(glsl(blocks, "y[0] = wide[1].x + a + gl_NumWorkGroups.x;"), tmp_path, targets="hlsl")
    assert sorted(re.findall(r"register\((\w+)", file_of(tmp_path, "hlsl").read_text())) == ["b1", "b2", "u0"]
    names = manifest["targets"]["hlsl"]
    assert (names["push_constants"]["binding"], names["group_count_binding"], names["checked"]) == (1, 2, True)


def test_the_wide_arithmetic_added_to_hlsl_is_right(one_device):
    body = """RWStructuredBuffer<uint2> y : register(u0);
        [numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
            uint at = 4 * id.x, a = y[at].x, b = y[at].y, high, low;
            int signed_high, signed_low;
            umulExtended(a, b, high, low); y[at] = uint2(low, high);
            imulExtended(int(a), int(b), signed_high, signed_low); y[at + 1] = uint2(signed_low, signed_high);
            low = uaddCarry(a, b, high); y[at + 2] = uint2(low, high);
            low = usubBorrow(a, b, high); y[at + 3] = uint2(low, high);
        }"""
    shader = vkc.Shader(compiled(_hlsl.mended(body, 0)[0], "-D", "-e", "main"))
    data = np.random.default_rng(0).integers(1 << 32, size=(500, 4, 2), dtype=np.uint32)
    data[:3, 0] = [(2**32 - 1, 2**32 - 1), (2**31, 2**31), (0, 1)]
    one_device.kernel(shader)(500, y := one_device.array(data))
    (a, b), (c, d) = data[:, 0].T.astype(np.uint64), data[:, 0].view(np.int32).T.astype(np.int64)
    expected = [a * b, (c * d).view(np.uint64), a + b, (a - b) % 2**33]
    np.testing.assert_array_equal(y.numpy().view(np.uint64)[..., 0].T, expected)


def test_bad_arguments(tmp_path):
    for shader, options, error, cause in [
        ("image/bx", {}, vkc.ArgumentError, r"nearest: image/box"),
        ("../spirv/image/box", {}, vkc.ArgumentError, "no shipped shader"),
        (tmp_path, {}, vkc.ArgumentTypeError, "expected a Shader"),
        ("image/box", {"constants": {"THREAD": 1}}, vkc.ArgumentTypeError, "nearest: THREADS"),
        ("image/box", {"constants": {"THREADS": 0}}, vkc.ShaderError, "image/box"),
        ("image/box", {"constants": [1]}, vkc.ArgumentTypeError, "expected a dict"),
        ("image/box", {"targets": []}, vkc.ArgumentError, "at least one"),
        ("image/box", {"targets": 3}, vkc.ArgumentTypeError, "expected names"),
    ]:
        with pytest.raises(error, match=cause):
            vkc.export.shader(shader, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
