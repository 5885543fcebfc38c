"""A matrix is given as the rows that its source sees, whichever language that is."""

import functools
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import compiled, optimized

import vkcompute as vkc
from vkcompute.toolchain import binary
from vkcompute.toolchain.binary import Instruction, encode_string
from vkcompute.toolchain.opcodes import Op
from vkcompute.toolchain.packing import Packer
from vkcompute.toolchain.shader import for_parts

HLSL = """
struct Pose { float weight; float2x3 turn; };
struct Push { float2x2 square; float3x2 tall; };
[[vk::push_constant]] ConstantBuffer<Push> push;
[[vk::binding(0)]] RWStructuredBuffer<float2> y;
[[vk::binding(1)]] StructuredBuffer<Pose> records;
[[vk::binding(2)]] cbuffer Uniforms {
    column_major float2x3 by_columns;
    row_major float2x3 by_rows;
    float2x3 several[2];
    Pose poses[2];
};
[[vk::constant_id(0)]] const float SCALE = 1;
[numthreads(1, 1, 1)] void main() {
    float3 v = float3(1, 10, 100) * SCALE;
    y[0] = mul(push.square, float2(0, 1));
    y[1] = mul(v, push.tall);
    y[2] = mul(by_columns, v);
    y[3] = mul(by_rows, v);
    y[4] = mul(several[1], v);
    y[5] = mul(poses[1].turn, v);
    y[6] = mul(records[0].turn, v);
}"""
SMALL_HLSL = """
cbuffer U { float2x2 m; };
RWStructuredBuffer<float2> y : register(u1);
[numthreads(1, 1, 1)] void main() { y[0] = m[0]; }"""
SMALL_GLSL = """#version 450
layout(local_size_x = 2) in;
layout(binding = 0, row_major) uniform U { mat2 m; };
layout(binding = 1) buffer Y { vec2 y[]; };
void main() { y[0] = m[0]; }"""
SQUARE = [[1, 2], [3, 4]]
WIDE = np.arange(1.0, 7.0).reshape(2, 3)
GLSLANG, DXC, SLANG = 8, 14, 40  # the numbers of tools, in a module's header
SOURCE_GLSL, SOURCE_HLSL, SOURCE_SLANG = 2, 5, 11


@functools.cache
def hlsl(text, *options):
    return compiled(text, "-D", "-e", "main", *options)


def relabelled(spirv, tool, source, names=None):
    """A module as another tool would label it. `source` None strips its language, and `names` renames types."""
    version, bound, code, _ = binary.decode(spirv)
    kept = []
    for op, words in code:
        if op == Op.Name and (name := (names or {}).get(binary.decode_string(words[1:]))):
            kept.append(Instruction(op, (words[0], *encode_string(name))))
        elif op != Op.Source:
            kept.append(Instruction(op, words))
        elif source:
            kept.append(Instruction(op, (source, *words[1:])))
    return binary.encode(version, bound, kept, tool << 16)


def language_taken(shader):
    """By how SQUARE is packed for a shader whose matrix is RowMajor in SPIR-V, as both of the small ones are."""
    second = np.frombuffer(Packer(shader.uniforms[0], shader.name)([SQUARE]), "f4")[1]
    return {2: "glsl", 3: "hlsl"}[second]


@pytest.mark.parametrize("form", [lambda shader: shader, optimized], ids=["plain", "optimized"])
def test_matrices_of_hlsl_are_given_by_rows(device, form):
    shader = form(vkc.Shader(hlsl(HLSL)))
    records = np.zeros(1, shader.buffers[1].dtype)
    records["turn"][0] = 7 * WIDE.T  # a buffer's dtype is as in memory, which by HLSL's default is column by column
    y, v = device.zeros((7, 2)), 2 * np.array([1, 10, 100])
    device.kernel(shader, SCALE=2.0)(
        1,
        y,
        device.array(records),
        square=SQUARE,
        tall=WIDE.T,
        by_columns=2 * WIDE,
        by_rows=3 * WIDE,
        several=[WIDE, 4 * WIDE],
        poses=[(0, WIDE), {"weight": 0, "turn": 5 * WIDE}],
    )
    assert_array_equal(y.numpy(), [[2, 4], *(factor * WIDE @ v for factor in (1, 2, 3, 4, 5, 7))])


def test_a_wrong_shape_is_told_in_the_sources_terms():
    with pytest.raises(vkc.ArgumentError, match=r"tall: expected float32 of shape \(3, 2\), got shape \(2, 3\)"):
        Packer(vkc.Shader(hlsl(HLSL)).push_constants, "mine")([SQUARE, WIDE])


@pytest.mark.parametrize(
    ("tool", "source", "names", "expected"),
    [
        (DXC, SOURCE_HLSL, None, "hlsl"),
        (DXC, None, None, "hlsl"),
        (SLANG, SOURCE_SLANG, {"Y": "RWStructuredBuffer", "U": "SLANG_ParameterGroup_U_std140"}, "hlsl"),
        (SLANG, None, None, "hlsl"),
        (SLANG, SOURCE_SLANG, {"Y": "SLANG_ParameterGroup_Y_std430"}, "glsl"),
        (GLSLANG, SOURCE_GLSL, {"Y": "StructuredBuffer_float2_t_0"}, "hlsl"),
        (GLSLANG, SOURCE_GLSL, None, "glsl"),
        (GLSLANG, None, None, "glsl"),
        (0, None, None, "glsl"),
    ],
    ids=[
        "dxc",
        "dxc stripped",
        "slang",
        "slang stripped",
        "glsl compiled by slang",
        "slang by way of glsl",
        "glsl",
        "glsl stripped",
        "assembled",
    ],
)
def test_the_language_is_told_from_a_modules_labels_and_outlasts_rewrites(tool, source, names, expected):
    text = SMALL_GLSL.replace("void main", "layout(constant_id = 0) const int N = 1;\nvoid main")
    shader = vkc.Shader(relabelled(vkc.Shader.from_glsl(text).spirv, tool, source, names))
    with warnings.catch_warnings(action="error"):
        for form in (shader, shader.specialized(N=2), for_parts(shader)):
            assert language_taken(form) == expected


def test_debug_information_states_the_language_too():
    with warnings.catch_warnings(action="error"):
        assert language_taken(vkc.Shader(hlsl(SMALL_HLSL, "-gV"))) == "hlsl"


def test_a_guess_is_warned_of():
    with pytest.warns(UserWarning, match='mine: .* taken for HLSL.*language="glsl" or "hlsl"'):
        assert language_taken(vkc.Shader(hlsl(SMALL_HLSL, "-g0"), "mine")) == "hlsl"
    with pytest.warns(UserWarning, match="taken for GLSL"):
        assert language_taken(vkc.Shader(compiled(SMALL_GLSL, "-g0", "--target-env", "vulkan1.3"))) == "glsl"


@pytest.mark.parametrize(("language", "expected"), [("glsl", "glsl"), ("hlsl", "hlsl"), ("slang", "hlsl")])
@pytest.mark.parametrize("options", [(), ("-g0",)], ids=["stated", "stripped"])
def test_the_caller_may_state_the_language(tmp_path, options, language, expected):
    (path := tmp_path / "small.spv").write_bytes(hlsl(SMALL_HLSL, *options))
    shader = vkc.Shader.load(path, language=language)
    with warnings.catch_warnings(action="error"):
        assert language_taken(shader) == language_taken(pickle.loads(pickle.dumps(shader))) == expected


def test_a_language_that_cannot_be_is_refused(tmp_path):
    with pytest.raises(vkc.ArgumentError, match="language: got 'metal'"):
        vkc.Shader(hlsl(SMALL_HLSL), language="metal")
    with pytest.raises(vkc.ArgumentError, match="language: got 'metal'"):
        vkc.Shader.load(tmp_path / "small.hlsl", language="metal")


def test_slangs_wrappers_take_the_matrices_that_they_stand_for():
    text = """#version 450
    struct Rows { vec3 data[2]; };
    struct Columns { vec2 data[3]; };
    struct Several { Columns data[1]; };
    layout(binding = 0) uniform U { Rows by_rows; Several by_columns; };
    void main() {}"""
    names = {
        "Rows": "_MatrixStorage_float2x3std140",
        "Columns": "_MatrixStorage_float2x3_ColMajorstd140",
        "Several": "_Array_std140_matrix<float,2,3>1",
    }
    pack = Packer(vkc.Shader(relabelled(compiled(text), SLANG, SOURCE_SLANG, names)).uniforms[0], "mine")
    packed = pack([WIDE, [WIDE]])
    assert_array_equal(np.frombuffer(packed, "f4"), [1, 2, 3, 0, 4, 5, 6, 0, 1, 4, 0, 0, 2, 5, 0, 0, 3, 6])
    assert pack([{"data": WIDE}, ([(WIDE.T,)],)]) == packed


def test_an_export_gives_the_order_of_the_source(tmp_path):
    manifest = vkc.export.shader(vkc.Shader(hlsl(HLSL), "mine"), tmp_path / "out", targets=["header"])
    by_columns, by_rows, several, poses = manifest["uniforms"][0]["fields"]
    assert (by_columns["shape"], by_rows["shape"], by_rows["row_major"]) == ([3, 4], [2, 4], True)
    inside = [*poses["dtype"]["fields"], *manifest["buffers"][1]["dtype"]["fields"]]
    assert not any("row_major" in field for field in (by_columns, several, *inside))
    header = (tmp_path / "out" / "mine.h").read_text()
    assert "float by_columns[3][4]; /* a matrix, as [column][row] */" in header
    assert "float by_rows[2][4]; /* a matrix, as [row][column] */" in header


def test_the_command_line_gives_rows(command, one_device, tmp_path):
    (tmp_path / "small.spv").write_bytes(hlsl(SMALL_HLSL))
    np.save(tmp_path / "first_row.npy", np.array([[1, 2]], "f4"))
    arguments = ["--arg", "y=zeros:float32:1x2", "--arg", f"m={SQUARE}", "--expect", f"y={tmp_path / 'first_row.npy'}"]
    status, output, _ = command("check", tmp_path / "small.spv", "--threads", 1, "--device", one_device.id, *arguments)
    assert status == 0, output
