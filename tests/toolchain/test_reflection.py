"""What a Shader says of its interface."""

import pickle

import numpy as np
import pytest
from support import glsl
from toolchain.translate.tools import compiled, corpus

import vkcompute as vkc

TEXT = """#version 450
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 4) const int TILE = 3;
layout(constant_id = 2) const bool FLIP = true;
layout(constant_id = 7) const float GAIN = 0.5;
struct Item { vec3 at; uint tag; vec2 uv; };
layout(set = 1, binding = 0) buffer Items { Item items[]; };
layout(binding = 5) buffer Counts { uint counts[]; };
layout(binding = 2) buffer Out { vec3 points[]; } result;
layout(binding = 6) buffer Unused { int unused[]; };
layout(binding = 3) uniform View { float scales[2]; mat3 turn; } view;
layout(push_constant) uniform P { uint n; vec2 shift; };
shared vec4 tile[TILE * 2];
void main() {
    tile[n] = vec4(view.turn * items[n].at * view.scales[1] * GAIN, shift.x);
    result.points[atomicAdd(counts[0], 1u)] = tile[FLIP ? 0 : 1].xyz;
}"""


@pytest.fixture(scope="module")
def shader():
    return vkc.Shader.from_glsl(TEXT, name="mine")


def test_buffers_come_in_binding_order_with_what_the_code_does(shader):
    assert [(b.name, b.set, b.binding, b.access) for b in shader.buffers] == [
        ("result", 0, 2, "write"),
        ("counts", 0, 5, "read-write"),
        ("unused", 0, 6, "none"),
        ("items", 1, 0, "read"),
    ]


def test_dtypes_have_the_shaders_padding(shader):
    item = {"names": ["at", "tag", "uv"], "formats": ["3f4", "u4", "2f4"], "offsets": [0, 12, 16], "itemsize": 32}
    assert [buffer.dtype for buffer in shader.buffers] == [np.dtype(dtype) for dtype in ("4f4", "u4", "i4", item)]


def test_blocks(shader):
    (view,), push = shader.uniforms, shader.push_constants
    assert (view.name, view.set, view.binding) == ("view", 0, 3)
    assert [(field.name, field.offset) for field in view.fields] == [("scales", 0), ("turn", 32)]
    assert (push.size, [(field.name, field.offset) for field in push.fields]) == (16, [("n", 0), ("shift", 8)])


def test_constants(shader):
    assert [(c.name, c.id, c.dtype, c.default) for c in shader.constants] == [
        ("local_size_x", 0, "u4", 1),
        ("FLIP", 2, "?", True),
        ("TILE", 4, "i4", 3),
        ("GAIN", 7, "f4", 0.5),
    ]


def test_specializing_changes_the_group_and_its_memory(shader):
    special = shader.specialized(local_size_x=8, TILE=5, FLIP=False)
    assert (shader.group_size, shader.shared_bytes) == ((1, 2, 1), 96)
    assert (special.group_size, special.shared_bytes) == ((8, 2, 1), 160)
    assert [constant.default for constant in special.constants] == [8, False, 5, 0.5]
    assert vkc.Shader(special.spirv).constants == special.constants
    assert special.specialized(GAIN=2.0).group_size == (8, 2, 1)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"TILES": 1}, vkc.ArgumentTypeError, "no specialization constant 'TILES'.*TILE"),
        ({"TILE": 1.5}, vkc.ArgumentTypeError, "TILE: expected int32, got 1.5"),
        ({"TILE": 0}, vkc.ShaderError, "tile has 0 elements"),
        ({"local_size_x": 0}, vkc.ShaderError, r"group size is \(0, 2, 1\)"),
    ],
)
def test_bad_constants(shader, given, error, message):
    with pytest.raises(error, match=f"^mine: .*{message}"):
        shader.specialized(**given)


@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("loops", set()),
        ("layouts", {"scalar_layout"}),
        ("half_stored", {"storage16"}),
        ("atomics_wide", {"int64", "int64_atomic"}),
    ],
)
def test_features(name, needed):
    assert corpus(name).features == needed


@pytest.mark.parametrize("call", ["subgroupBarrier", "subgroupMemoryBarrier", "barrier", "memoryBarrier"])
def test_a_subgroups_barrier_needs_subgroups(call):
    shader = glsl("#extension GL_KHR_shader_subgroup_basic : require", f"{call}();")
    assert shader.features == ({"subgroup_basic"} if "subgroup" in call else set())


def test_a_module_without_names_keeps_its_layout(shader):
    stripped = vkc.Shader(compiled(TEXT, "-g0"))
    assert [(b.name, b.binding, b.dtype.itemsize) for b in stripped.buffers] == [
        ("", b.binding, b.dtype.itemsize) for b in shader.buffers
    ]


def test_pickling(shader):
    copy = pickle.loads(pickle.dumps(shader))
    assert (copy.name, copy.spirv, copy.buffers) == (shader.name, shader.spirv, shader.buffers)
