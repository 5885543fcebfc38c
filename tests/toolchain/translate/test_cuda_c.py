"""NVRTC takes the CUDA C of every shader, and makes of it what the shader asked for. None of this needs a GPU."""

import re

import pytest
from toolchain.translate.tools import NAMES, corpus, ptx_of

import vkcompute as vkc
from vkcompute.toolchain.shader import _BUILT, shipped
from vkcompute.toolchain.translate import CUDA, translate

SHIPPED = sorted(path.relative_to(_BUILT).with_suffix("").as_posix() for path in _BUILT.rglob("*.spv"))


def assert_compiles(shader):
    translation = translate(shader, CUDA, distinct=True)
    assert f".entry {translation.entry}(" in ptx_of(translation.source)


def instructions(type_, code, pattern, distinct=False):
    """The PTX instructions that match a pattern, for a shader with two buffers of one type."""
    shader = vkc.Shader.from_glsl(
        f"""#version 450
        #extension GL_EXT_control_flow_attributes : require
        #extension GL_EXT_scalar_block_layout : require
        #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
        layout(local_size_x = 64) in;
        layout(binding = 0, scalar) buffer X {{ {type_} x[]; }};
        layout(binding = 1, scalar) buffer Y {{ {type_} y[]; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; {code} }}"""
    )
    ptx = ptx_of(translate(shader, CUDA, distinct=distinct).source)
    return re.findall(rf"\b(?:{pattern})[\w.]*", ptx)


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_shaders_compile(name):
    assert_compiles(shipped(name))


@pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])
@pytest.mark.parametrize("name", NAMES)
def test_the_corpus_compiles(name, optimize):
    assert_compiles(corpus(name, optimize))


@pytest.mark.parametrize(
    ("type_", "widths"), [("vec4", ["v4"]), ("uvec2", ["v2"]), ("dvec2", ["v2"]), ("vec3", [""] * 3)]
)
def test_accesses_are_as_wide_as_their_alignment_allows(type_, widths):
    for access in ("ld", "st"):
        found = instructions(type_, "y[i] = x[i] + x[i];", rf"{access}\.global")
        assert ["".join(re.findall(r"v\d", instruction)) for instruction in found] == widths


@pytest.mark.parametrize(("hint", "loads"), [("unroll", 12), ("dont_unroll", 1)])
def test_unroll_hints_are_obeyed(hint, loads):
    code = f"float sum = 0; [[{hint}]] for (uint k = 0; k < 12; k++) sum += x[i + 64 * k]; y[i] = sum;"
    assert len(instructions("float", code, r"ld\.global")) == loads


@pytest.mark.parametrize(
    ("type_", "value", "expected"),
    [
        ("f16vec2", "fma(x[i], x[i + 1], x[i + 2])", ["fma.rn.f16x2"]),
        ("f16vec2", "x[i] * x[i + 1] - x[i + 2]", ["mul.rn.f16x2", "sub.rn.f16x2"]),
        ("f16vec4", "x[i] * x[i + 1].y + x[i + 2]", ["mul.rn.f16x2"] * 2 + ["add.rn.f16x2"] * 2),
        ("f16vec3", "x[i] + x[i + 1]", ["add.f32"] * 3),
    ],
)
def test_halves_go_in_pairs(type_, value, expected):
    assert instructions(type_, f"y[i] = {value};", r"(?:fma|add|sub|mul)(?:\.rn)?\.f") == expected


def test_precise_is_not_fused():
    code = "float sum = x[i] * x[i + 1] + x[i + 2]; y[i] = sum;"
    pattern = r"fma|(?:mul|add)\.rn"  # with a rounding mode, the assembler may not fuse them either
    assert instructions("float", code, pattern) == ["fma.rn.f32"]
    assert instructions("float", f"precise {code}", pattern) == ["mul.rn.f32", "add.rn.f32"]


@pytest.mark.parametrize(("distinct", "loads"), [(False, 2), (True, 1)])
def test_a_load_is_repeated_unless_buffers_are_distinct(distinct, loads):
    assert len(instructions("float", "y[i] = x[0]; y[i + 64] = x[0];", r"ld\.global", distinct)) == loads
