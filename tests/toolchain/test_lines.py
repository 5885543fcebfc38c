"""Source lines, and the rewrites that the portability check makes."""

import vkcompute as vkc
from vkcompute.toolchain import lines
from vkcompute.toolchain.features import first_use
from vkcompute.toolchain.glslang import compile_glsl

HEAD = """// local_size_x, in a comment before the version
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_ballot : require
layout(local_size_x = 8) in;
layout(binding = 0) buffer Y { float y[]; };
layout(binding = 1) buffer Z { uint64_t z; uint16_t halves[]; };
shared float total;
"""
USES = {
    "float64": "y[0] = float(double(y[1]) * 2.0lf);",
    "float16": "y[0] = float(float16_t(y[1]) * 2.0hf);",
    "int8": "y[0] = float(int8_t(y[1]) + int8_t(y[2]));",
    "storage16": "y[0] = uint(halves[1]);",
    "shared_float32_atomic_add": "atomicAdd(total, 1.0);",
    "float32_atomic_add": "atomicAdd(y[0], 1.0);",
    "float32_atomic": "atomicExchange(y[0], 1.0);",
    "int64_atomic": "atomicAdd(z, 1ul);",
    "subgroup_clustered": "y[0] = subgroupClusteredAdd(y[1], 4);",
    "subgroup_arithmetic": "y[0] = subgroupAdd(y[1]);",
    "subgroup_shuffle_relative": "y[0] = subgroupShuffleUp(y[1], 1);",
    "subgroup_ballot": "y[0] = subgroupBroadcastFirst(y[1]);",
}


def with_lines(text, *folders):
    return vkc.Shader(compile_glsl(text, "my shader.comp", folders, {"N": 4}, lines=True))


def test_each_feature_is_found_at_its_first_use():
    shader = with_lines(HEAD + "\n".join(["void main() {", *USES.values(), *USES.values(), "}"]))
    assert USES.keys() <= shader.features
    found = {feature: first_use(shader._module, feature) for feature in USES}
    assert found == {feature: ("my shader.comp", 16 + at) for at, feature in enumerate(USES)}
    assert lines.search(shader._module, "local_size_x") == ("my shader.comp", 11)


def test_a_line_in_an_included_file(tmp_path):
    (tmp_path / "a.glsl").write_text("\nshared float tile[N];\nfloat third(float x) {\n return float(x / 3.0lf);\n}\n")
    module = with_lines(HEAD + '#include "a.glsl"\nvoid main() { y[0] = third(tile[0]); }', tmp_path)._module
    assert first_use(module, "float64") == (str(tmp_path / "a.glsl"), 4)
    assert lines.search(module, "shared.*tile") == (str(tmp_path / "a.glsl"), 2)
    assert lines.search(module, "void main") == ("my shader.comp", 16)


def test_a_module_without_lines_has_none():
    module = vkc.Shader.from_glsl(HEAD + f"void main() {{ {USES['float64']} }}")._module
    assert (first_use(module, "float64"), lines.search(module, "local_size")) == (None, None)
