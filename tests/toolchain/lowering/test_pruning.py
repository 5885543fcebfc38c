"""Code that the constants switch off counts for nothing."""

import numpy as np
import pytest
from toolchain.lowering.lowering_tools import WORDS, run, shader_of, what_it_binds
from toolchain.translate.tools import NAMES, corpus, optimized, validation_errors

import vkcompute as vkc
from vkcompute.toolchain.lowering import Target, lowered, pruned
from vkcompute.toolchain.lowering.matrix_shapes import TENSOR_CORES
from vkcompute.toolchain.shader import shipped, shipped_names
from vkcompute.toolchain.translate import CUDA, OPENCL_POCL, translatable, translate

BARE = Target(frozenset(), 32)
CONSTANTS = f"""{WORDS}
layout(constant_id = 0) const uint N = 0;
layout(constant_id = 1) const bool ON = false;
layout(constant_id = 2) const float SCALE = 0.0;
uint third(uint x) {{ return uint(double(x) / 3.0lf); }}
"""
WIDE = "y[0] = third(y[0]);"
# Ways to switch code off, and the constant that switches it on.
SWITCHES = {
    "if": (f"if (N == 1) {{ {WIDE} }}", "N"),
    "else": (f"if (N != 1) y[1] = 1; else {{ {WIDE} }}", "N"),
    "return": (f"if (!ON) return; {WIDE}", "ON"),
    "and": (f"if (y[0] > 0 && ON) {{ {WIDE} }}", "ON"),
    "choice": ("y[0] = ON ? third(y[0]) : y[0];", "ON"),
    "float": (f"if (SCALE > 0.5) {{ {WIDE} }}", "SCALE"),
    "variable": (f"int n = int(N) * 2; if (n == 2) {{ {WIDE} }}", "N"),
    "loop": (f"for (uint k = 0; k < N; k++) {{ {WIDE} }}", "N"),
    "switch": (f"switch (int(N) - 2) {{ case -1: {WIDE} case -2: y[1] = 1; break; default: y[0] = 0; }}", "N"),
    "step of a loop": ("for (uint k = 0; k < 1; k++, y[0] = ON ? third(y[0]) : y[0]) y[1] = 1;", "ON"),
    "break": (f"while (true) {{ if (!ON) break; {WIDE} if (y[0] < 99) break; }}", "ON"),
    "unread variable": ("double sum = 0; sum += y[0]; if (ON) y[0] = uint(sum / 3);", "ON"),
}


@pytest.mark.parametrize("way", SWITCHES)
@pytest.mark.parametrize("optimize", [False, True], ids=["plain", "optimized"])
def test_a_feature_that_only_dead_code_needs(one_device, way, optimize):
    code, switch = SWITCHES[way]
    shader = optimized(shader_of(code, CONSTANTS)) if optimize else shader_of(code, CONSTANTS)
    off, on = lowered(shader, BARE), lowered(shader.specialized(**{switch: True if switch == "ON" else 1}), BARE)
    assert (shader.features, off.features, on.features) == ({"float64"}, set(), {"float64"})
    assert validation_errors(off.spirv) == ""
    assert what_it_binds(off) == what_it_binds(shader)
    assert run(one_device, off, [12, 0])[0] == 12
    if "float64" in one_device.features:
        assert run(one_device, on, [12, 0])[0] == 4


def test_a_variable_that_changes_is_no_constant():
    for code in (
        f"uint n = N; for (uint k = 0; k < y[1]; k++) {{ if (n == 1) {{ {WIDE} }} n++; }}",
        f"uint n = N; y[2] = uaddCarry(y[1], y[2], n); if (n == 1) {{ {WIDE} }}",
    ):
        assert lowered(shader_of(code, CONSTANTS), BARE).features == {"float64"}


def test_a_cluster_in_dead_code(device):
    code = "if (N == 64) y[i] = subgroupClusteredAdd(y[i], 64u); else y[i] = 2 * subgroupClusteredAdd(y[i], 1u);"
    shader = shader_of(code, CONSTANTS, "KHR_shader_subgroup_clustered", 32)
    assert run(device, shader, range(32), 32).tolist() == list(range(0, 64, 2))


def test_a_branch_on_the_size_of_the_subgroup():
    code = "y[i] = gl_SubgroupSize == 64 ? subgroupClusteredAdd(y[i], 64u) : 7;"
    shader = shader_of(code, WORDS, "KHR_shader_subgroup_clustered", 64)
    for dialect in (CUDA, OPENCL_POCL):
        assert "reduce64" not in translate(shader, dialect).source


def test_an_empty_array_in_dead_code(device):
    declarations = f"{WORDS} layout(constant_id = 0) const uint N = 2; shared uint tile[N];"
    shader = shader_of(
        "if (N > 0) { uint own[N]; own[i] = 3; tile[i] = own[y[1]]; y[0] = tile[0]; } y[1] = 1;", declarations
    )
    assert run(device, shader, [0, 0], N=0).tolist() == [0, 1]
    assert run(device, shader, [0, 0]).tolist() == [3, 1]


def test_shared_memory_that_only_dead_code_uses(device):
    declarations = f"{CONSTANTS} shared uint large[1 << 20], small[4];"
    code = "small[i] = 5; if (ON) { large[y[0]] = 1; small[i] = large[y[1]]; } y[0] = small[y[1]];"
    shader = shader_of(code, declarations)
    assert run(device, shader, [0, 0])[0] == 5
    with pytest.raises(vkc.UnsupportedError, match="bytes of shared memory"):
        device.kernel(shader, ON=True)


def test_what_the_translator_refuses_in_dead_code():
    shader = shader_of("if (ON) { uint big[1000000]; big[y[0]] = 1; y[1] = big[y[2]]; }", CONSTANTS)
    assert "big_" not in translate(shader, CUDA).source


def test_bindings_that_only_dead_code_uses_are_still_bound(device):
    declarations = """
        layout(binding = 0) buffer A { uint a[]; };
        layout(binding = 1) buffer Y { uint y[]; };
        layout(push_constant) uniform P { uint p; };
        layout(constant_id = 0) const uint N = 1;"""
    shader = shader_of("if (N > 0) { uint own[N]; own[i] = p; a[0] = own[y[0]]; } y[0] = 9;", declarations)
    a, y = device.array(np.ones(1, "u4")), device.array(np.zeros(1, "u4"))
    device.kernel(shader, N=0)(1, a, y, p=2)
    assert (a.numpy()[0], y.numpy()[0]) == (1, 9)


@pytest.mark.parametrize("name", NAMES)
def test_pruning_leaves_a_valid_module(name):
    made = pruned(corpus(name), BARE)
    assert validation_errors(made.spirv) == validation_errors(corpus(name).spirv)
    assert what_it_binds(made) == what_it_binds(corpus(name))


def test_a_shader_that_asks_for_nothing_more_is_left_alone():
    target = Target(translatable(CUDA) | {"cooperative_matrix"}, 32, TENSOR_CORES)
    for name in shipped_names()[::8]:
        assert lowered(shipped(name), target) is shipped(name)
