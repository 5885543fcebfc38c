"""The tree of statements: its source lines, and passes over it."""

from dataclasses import replace

import pytest

import vkcompute as vkc
from vkcompute.toolchain.glslang import compile_glsl
from vkcompute.toolchain.translate import CUDA, OPENCL, OPENCL_POCL6, listing, translate, tree

TEXT = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer X { uint x[]; };
layout(binding = 1) coherent buffer Y { uint y[]; };
uint twice(uint value) {
    return value * 2u;
}
void main() {
    uint i = gl_LocalInvocationIndex;
    uint sum = x[i + 100u]
        + x[i + 200u];
    for (uint k = 0u; k < 300u; k++)
        atomicAdd(x[k], 400u);
    if (sum > 500u)
        barrier();
    y[i] = twice(sum + 600u);
}"""


@pytest.fixture(scope="module")
def shader():
    return vkc.Shader(compile_glsl(TEXT, "a.comp", (), None, lines=True))


def row_with(rows, text):
    (row,) = [row for row in rows if text in row.text]
    return row


@pytest.mark.parametrize("dialect", [CUDA, OPENCL, OPENCL_POCL6], ids=lambda dialect: dialect.name)
def test_each_row_of_c_knows_its_source_line(shader, dialect):
    translation, rows = listing(shader, dialect)
    assert [row.text for row in rows] == translation.source.splitlines()
    expected = {"* 2u": 6, "300u": 12, "400u": 13, "500u": 14, "600u": 16}
    assert {text: row_with(rows, text).line for text in expected} == {t: ("a.comp", n) for t, n in expected.items()}


def test_a_module_without_debug_information_has_no_lines():
    assert {row.line for row in listing(vkc.Shader.from_glsl(TEXT), CUDA)[1]} == {None}


def test_a_dialects_pass_changes_the_tree_before_it_is_printed(shader):
    def drop_barriers(program):
        tree.rewrite(program.body, lambda statement: [] if isinstance(statement, tree.Barrier) else [statement])

    assert "__syncthreads" in translate(shader, CUDA).source
    assert "__syncthreads" not in translate(shader, replace(CUDA, passes=(drop_barriers,))).source


def test_the_kernels_parameters_are_named(shader):
    assert translate(shader, CUDA).parameters == ("x_", "y_")
    assert translate(shader, OPENCL).parameters == ("x_", "x_offset", "y_", "y_offset")
