"""The shapes that a shader takes for PoCL."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from toolchain.translate.tools import missing, optimized

import vkcompute as vkc
from vkcompute.toolchain.translate import OPENCL_POCL, OPENCL_POCL6, pocl_dialect, translate


def shader(body, functions="", size="local_size_x = 16"):
    return vkc.Shader.from_glsl(f"""#version 450
    layout({size}) in;
    layout(binding = 0) buffer Y {{ uint y[]; }};
    layout(push_constant) uniform P {{ uint n; }};
    shared uint tile[96];
    {functions}
    void main() {{ uint i = gl_LocalInvocationIndex; {body} }}""")


def saved(made):
    """The names of what a shader keeps for each invocation."""
    struct = translate(made, OPENCL_POCL).source.partition("} Saved;")[0].rpartition("typedef struct {")[2]
    return {line.split()[1].partition("_[")[0] for line in struct.strip().splitlines()}


@pytest.fixture
def pocl():
    found = [device for device in vkc.devices() if device._info.driver.startswith("Portable Computing Language")]
    return found[0] if found else missing("PoCL")


@pytest.mark.parametrize(
    ("body", "is_serial"),
    [
        ("if (i < n) y[i] = 1u; barrier(); wait(); if (i >= n) return; y[i]++;", False),
        ("if (n > 0u) barrier();", True),
        ("if (n > 0u) wait();", True),
        ("wait_if_any();", True),
        ("if (n == 0u) return; barrier();", True),
        ("for (uint k = 0u; k < n; k++) barrier();", True),
        ("do { barrier(); } while (y[0] < n);", True),
    ],
)
@pytest.mark.parametrize("form", [lambda shader: shader, optimized], ids=["plain", "optimized"])
def test_pocl_sees_only_barriers_that_all_pass_once_and_pocl_6_none(body, is_serial, form):
    made = form(shader(body, "void wait() { barrier(); } void wait_if_any() { if (n > 0u) barrier(); }"))
    assert "barrier(" not in translate(made, OPENCL_POCL6).source
    if is_serial or form is not optimized:  # spirv-opt may put a function with an early return inside a switch
        assert ("barrier(" not in translate(made, OPENCL_POCL).source) == is_serial


def test_only_pocl_3_is_shown_any_shader_directly():
    dialects = [pocl_dialect(version) for version in ("3.0-rc2", "3.1+debian", "5.0+debian", "6.0", "7.1")]
    assert dialects == [OPENCL_POCL] * 2 + [OPENCL_POCL6] * 3


def test_only_what_outlasts_a_barrier_and_cannot_be_worked_out_again_is_saved():
    body = """uint before = y[i], kept = y[i + 1u], index = i * 2u + n, later[2];
    tile[i] = before;
    if (n > 0u) barrier();
    later[0] = later[1] = kept;
    y[index] = later[i % 2u];"""
    assert saved(shader(body)) == {"kept"}


def test_an_invocation_that_has_returned_holds_no_barrier_up(pocl):
    """Vulkan leaves this undefined, but it is what GPUs do, and many shaders rely on it."""
    y = pocl.zeros(16, "u4")
    pocl.kernel(shader("if (i >= n) return; tile[i] = i; barrier(); y[i] = 1u + tile[n - 1u - i];"))(16, y, n=5)
    assert_array_equal(y.numpy(), [5, 4, 3, 2, 1] + [0] * 11)


def test_many_barriers_in_a_group_of_three_axes(device):
    function = "uint from_next(uint i, uint v) { barrier(); tile[i] = v; barrier(); return tile[(i + 1u) % 96u]; }"
    body = f"""uvec3 at = gl_LocalInvocationID;
    uint v = at.z * 1000u + at.y * 100u + at.x;
    if (n > 0u) {{ {"v = from_next(i, v);" * 13} }}
    y[i] = v;"""
    y = device.zeros(96, "u4")
    device.kernel(shader(body, function, "local_size_x = 16, local_size_y = 3, local_size_z = 2"))(1, y, n=1)
    assert_array_equal(y.numpy(), np.roll([1000 * z + 100 * y + x for z, y, x in np.ndindex(2, 3, 16)], -13))


def test_an_argument_keeps_its_value_across_the_barriers_of_the_callee(device):
    function = "uint swap(const uint i, const uint v) { barrier(); tile[i] = 99u; barrier(); return v; }"
    body = "tile[i] = i + 1u; if (n > 0u) y[i] = swap(i, tile[i]);"
    y = device.zeros(16, "u4")
    device.kernel(shader(body, function))(16, y, n=1)
    assert_array_equal(y.numpy(), np.arange(1, 17))


def test_more_than_fits_a_threads_stack_is_refused():
    body = "uint own[4096]; own[y[i]] = i; if (n > 0u) barrier(); y[i] = own[n];"
    with pytest.raises(vkc.UnsupportedError, match=r"outlast a barrier take 16,777,216 bytes.*smaller group"):
        translate(shader(body, size="local_size_x = 1024"), OPENCL_POCL)
