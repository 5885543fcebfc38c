import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import glsl

import vkcompute as vkc
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.toolchain.shader import shipped


@pytest.fixture
def saxpy(device):
    return device.kernel(shipped("engine/saxpy"))


def ramp(device, count):
    return device.array(np.arange(count, dtype=np.float32))


@pytest.mark.parametrize("n", [0, 1, 255, 256, 257])
def test_by_name_and_by_position(device, saxpy, n):
    x, y = ramp(device, n), device.zeros(n)
    saxpy(n, x=x, y=y, a=2.0, count=n)
    saxpy(n, x, y, a=np.float64(1), count=np.int64(n))
    assert_array_equal(y.numpy(), 3 * np.arange(n))


def test_keywords_belong_to_the_shader(device):
    declared = "layout(binding = 0) buffer B { uint self[]; }; layout(push_constant) uniform P { uint invocations; };"
    out = device.zeros(64, "uint32")
    device.kernel(glsl(declared, "self[i] = invocations;"))(64, self=out, invocations=7)
    assert_array_equal(out.numpy(), 7)


def test_each_call_sees_the_one_before(device, saxpy):
    """More calls than a batch or a pool of descriptors holds, each with buffers of its own."""
    last = device.array(np.ones(300, np.float32))
    for _ in range(3000):
        last, before = device.array(np.ones(300, np.float32)), last
        saxpy(300, before, last, a=1.0, count=300)
    assert_array_equal(last.numpy(), 3001)


def test_pending_calls_keep_their_uniforms(device):
    declared = "layout(binding = 0) buffer B { uint y[]; }; layout(binding = 1) uniform U { uvec2 step; };"
    kernel, y = device.kernel(glsl(declared, "y[i] = y[i] * step.x + step.y;")), device.zeros(64, "uint32")
    expected = 0
    for k in range(100):
        kernel(64, y, step=(3, k))
        expected = (3 * expected + k) % 2**32
    assert_array_equal(y.numpy(), expected)


def test_specialization_constants(device):
    declared = "layout(constant_id = 3) const int TILE = 1; layout(binding = 0) buffer B { int y[]; };"
    shader, y = glsl(declared, "y[i] += TILE;"), device.zeros(64, "int32")
    device.kernel(shader, TILE=16)(64, y)
    device.kernel(shader)(64, y)
    assert_array_equal(y.numpy(), 17)
    with pytest.raises(vkc.ArgumentTypeError, match="nearest: TILE"):
        device.kernel(shader, tile=2)
    with pytest.raises(vkc.ArgumentError, match=r"TILE: expected int32 from .* got 2147483648"):
        device.kernel(shader, TILE=2**31)


@pytest.mark.parametrize("start", [1, 4, 64])
def test_views_at_any_offset(device, saxpy, start):
    y = device.zeros(200)
    saxpy(100, ramp(device, 200)[3:], y[start : start + 100], a=1.0, count=100)
    assert_array_equal(y.numpy(), np.pad(np.arange(3, 103), (start, 100 - start)))


IDS = (
    "layout(binding = 0) buffer B { uvec4 y[]; };",
    "uvec3 id = gl_GlobalInvocationID, size = gl_NumWorkGroups * gl_WorkGroupSize;"
    "y[(id.z * size.y + id.y) * size.x + id.x] += uvec4(gl_WorkGroupID, 1);",
)


def group_ids(counts, width):
    z, y, x = np.indices(counts[::-1]).reshape(3, -1)
    return np.stack([x // width, y, z, np.ones_like(x)], axis=1)


@pytest.mark.parametrize("counts", [(140_002, 1, 1), (2, 70_001, 1), (2, 1, 65_536)])
def test_more_than_65535_groups(device, counts):
    y = device.zeros((np.prod(counts), 4), "uint32")
    device.kernel(glsl(*IDS, "local_size_x = 2"))(counts, y)
    assert_array_equal(y.numpy(), group_ids(counts, 2))


def test_the_largest_group_with_more_values_than_registers(device):
    size = min(device.limits.group_size[0], device.limits.group_invocations, 1024)
    body = "uint v[96]; [[unroll]] for (int k = 0; k < 96; k++) v[k] = y[i * 96 + k];"
    body += "memoryBarrierBuffer(); barrier();"
    body += "[[unroll]] for (int k = 0; k < 96; k++) y[(gl_WorkGroupSize.x - 1 - i) * 96 + k] = v[k];"
    declared = "#extension GL_EXT_control_flow_attributes : require\nlayout(binding = 0) buffer B { uint y[]; };"
    host = np.arange(size * 96, dtype=np.uint32).reshape(size, 96)
    y = device.array(host)
    device.kernel(glsl(declared, body, f"local_size_x = {size}"))(size, y)
    assert_array_equal(y.numpy(), host[::-1])


def test_a_recorded_launch_split_on_every_axis(device, reopened):
    small = reopened(device, group_count=(3, 2, 4))
    y = small.zeros((14 * 5 * 9, 4), "uint32")
    with small.record() as steps:
        small.kernel(glsl(*IDS, "local_size_x = 2"))((14, 5, 9), y)
    steps.run()
    assert len(steps) == 27
    assert_array_equal(y.numpy(), group_ids((14, 5, 9), 2))


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (lambda d: {"alpha": 1.0}, TypeError, "no buffer or constant 'alpha'"),
        (lambda d: {"a": ...}, TypeError, "missing 'a'"),
        (lambda d: {"x": d.zeros(4, "float64")}, TypeError, "x: expected dtype float32, got float64"),
        (lambda d: {"x": np.zeros(4, "float32")}, TypeError, "x: .* upload it"),
        (lambda d: {"count": -1}, ValueError, "count: expected uint32 from 0 to 4294967295, got -1"),
        (lambda d: {"count": 1.5}, TypeError, "count: expected uint32, got 1.5"),
        (lambda d: {"a": 1e39}, ValueError, "a: expected float32"),
        (lambda d: {"a": "2"}, TypeError, "a: expected float32"),
    ],
)
def test_bad_arguments(device, saxpy, change, kind, words):
    y = device.zeros(4)
    arguments = {"x": ramp(device, 4), "y": y, "a": 1.0, "count": 4} | change(device)
    with pytest.raises(kind, match=f"engine/saxpy: {words}") as caught:
        saxpy(4, **{name: value for name, value in arguments.items() if value is not ...})
    assert isinstance(caught.value, vkc.Error)
    assert not y.numpy().any()


@pytest.mark.parametrize("invocations", [-1, 1.0, (1, 1, 1, 1), (), 2**32 + 1, "4"])
def test_bad_invocations(device, saxpy, invocations):
    with pytest.raises(vkc.Error, match="invocations: expected one to three ints"):
        saxpy(invocations, device.zeros(4), device.zeros(4), a=1.0, count=4)


def test_forgotten_invocations(device, saxpy):
    with pytest.raises(vkc.ArgumentTypeError, match="ints before the buffers"):
        saxpy(device.zeros(4), device.zeros(4), a=1.0, count=4)


def test_an_array_freed_after_a_good_call(device, saxpy):
    x, y = ramp(device, 4), device.zeros(4)
    saxpy(4, x, y, a=1.0, count=4)
    x.free()
    with pytest.raises(vkc.StateError, match="x: expected a live array"):
        saxpy(4, x, y, a=1.0, count=4)
    assert_array_equal(y.numpy(), np.arange(4))


def test_another_devices_array_and_a_binding_over_the_limit(device, saxpy, reopened):
    other = reopened(device, binding_bytes=1024)
    with pytest.raises(vkc.ArgumentError, match=f"y: expected an array on {device.id}, got one on"):
        saxpy(4, device.zeros(4), other.zeros(4), a=1.0, count=4)
    with pytest.raises(vkc.ArgumentError, match=r"y: .* binds at most 1,024 bytes, got 1,028"):
        other.kernel(saxpy.shader)(4, other.zeros(256), other.zeros(257), a=1.0, count=4)


def test_what_a_device_lacks_is_refused_before_its_driver(device, reopened):
    bare = reopened(device, shared_bytes=1024, group_invocations=64)
    bare._info = dataclasses.replace(bare._info, features=frozenset())
    for shader, words in [
        (glsl("layout(binding = 0) buffer B { double y[]; };", "y[i] *= y[i];"), "needs float64"),
        (
            glsl("shared int s[257]; layout(binding = 0) buffer B { int y[]; };", "s[i] = 1; y[i] = s[y[i]];"),
            "1,028 bytes",
        ),
        (shipped("engine/saxpy"), "256 invocations"),
    ]:
        with pytest.raises(vkc.UnsupportedError, match=words):
            bare.kernel(shader)


def test_other_bytes_are_refused():
    with pytest.raises(vkc.ShaderError, match="SPIR-V"):
        vkc.Shader(b"#version 450\nvoid main() {}\n")


def test_a_constant_may_not_lengthen_an_array_into_the_next_member(device):
    blocks = "layout(constant_id = 0) const int N = 3; layout(binding = 0) buffer B { uint a[N]; uint b; uint c[N]; };"
    shader, words = (
        glsl(blocks, "b = 7; for (int n = 0; n < N; n++) a[n] = c[n] = 1;", "local_size_x = 1"),
        device.zeros(7, "u4"),
    )
    device.kernel(shader, N=2)(1, words)
    assert words.numpy().tolist() == [1, 1, 0, 7, 1, 1, 0]
    with pytest.raises(vkc.UnsupportedError, match="tested: with these constants a outgrows its room"):
        device.kernel(shader, N=4)
    last = glsl(blocks.replace("a[N]", "a"), "for (int n = 0; n < N; n++) c[n] = 2;", "local_size_x = 1")
    device.kernel(last, N=5)(1, words)
    assert words.numpy().tolist() == [1, 1, 2, 2, 2, 2, 2]


def test_a_launch_by_group_count(device):
    kernel = device.kernel(shipped("engine/saxpy"))
    x, y = device.array(np.ones(1000, "f4")), device.zeros(1000)
    kernel.groups(1, x, y, a=1.0, count=1000)
    kernel.groups((2, 1), x, y, a=1.0, count=1000)
    width = kernel.shader.group_size[0]
    assert np.array_equal(y, np.repeat([2, 1, 0], [width, width, 1000 - 2 * width]))
    with pytest.raises(vkc.ArgumentError, match=r"groups: .* at most 2³²"):
        kernel.groups(1 << 31, x, y, a=1.0, count=1000)


def test_a_driver_that_fails_to_compile_is_told_of_with_the_sizes_that_the_constants_give(reopened, monkeypatch):
    own, make = reopened(vkc.device("vulkan")), LogicalDevice.make

    def failing(self, owner, kind, create, doing):
        return make(self, owner, kind, (lambda _: -13) if kind == "Pipeline" else create, doing)

    monkeypatch.setattr(LogicalDevice, "make", failing)
    declared = "layout(constant_id = 0) const int N = 500; layout(binding = 0) buffer Y { int y[]; }; int own[N];"
    with pytest.raises(vkc.DeviceError, match=r"VK_ERROR_UNKNOWN.*group is \(64, 1, 1\).* 2,004 bytes.*placeholder"):
        own.kernel(glsl(declared, "own[y[0]] = 1; y[1] = own[y[2]];"))
