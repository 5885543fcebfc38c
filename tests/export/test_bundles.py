"""A bundle replays from its files alone, on other inputs than the recorded ones, whatever device recorded it."""

from pathlib import Path

import numpy as np
import pytest
from export.hosts import assert_keeps_fields, manifest_of
from support import glsl

import vkcompute as vkc
from vkcompute.export import portable

FORMAT_1 = Path(__file__).parent / "format-1"
RNG = np.random.default_rng(0)


def add():
    buffers = "layout(binding = 0) readonly buffer X { uint x[]; }; layout(binding = 1) buffer Y { uint y[]; };"
    return glsl(buffers, "if (i < y.length()) y[i] += x[i];")


def numbers(count):
    return RNG.integers(1000, size=count, dtype=np.uint32)


def stored(folder):
    return [np.fromfile(path, np.uint32) for path in sorted((folder / "data").glob("*"))]


def export_every_kind_of_step(device, folder, targets):
    """y = (x + 3 * [0, 1, 2...]) * 5 + 7 + 1, which `format-1` holds as the first release wrote it."""
    blocks = """layout(constant_id = 3) const uint BIAS = 0;
        layout(set = 1, binding = 4) readonly buffer Table { uint table[]; };
        layout(set = 1, binding = 2) buffer Y { uint y[]; };
        layout(set = 2, binding = 0) uniform Scale { uint before, after; };
        layout(push_constant) uniform Arguments { uint count, offsets[2]; };"""
    body = "if (i < count) y[i] = (y[i] + before * table[i]) * after + offsets[1] + BIAS;"
    kernel = device.kernel(glsl(blocks, body), BIAS=1)
    x, table = device.array(numbers(100)), device.array(np.arange(100, dtype=np.uint32))
    with device.record() as steps:
        y = device.zeros(103, np.uint32)
        y[:100] = x
        device.flush()
        kernel(100, y=y, table=table, before=3, after=5, count=100, offsets=[9, 7])
    return vkc.export.bundle(steps, folder, inputs={"x": x}, outputs={"y": y}, targets=targets)


def assert_replays_every_kind_of_step(replay, folder):
    x = numbers(100)
    np.testing.assert_array_equal(replay(folder, x=x)["y"], [*((x + 3 * np.arange(100)) * 5 + 8), 0, 0, 0])


def test_every_kind_of_step(replay, one_device, tmp_path):
    export_every_kind_of_step(one_device, tmp_path / "b", [replay.target])
    assert_replays_every_kind_of_step(replay, tmp_path / "b")


def test_a_bundle_of_format_1_still_replays(replay):
    assert_replays_every_kind_of_step(replay, FORMAT_1)


def test_format_1_keeps_its_fields(spirv_cross, tmp_path):
    old = manifest_of(FORMAT_1)
    assert_keeps_fields(old, export_every_kind_of_step(portable.device(), tmp_path / "b", old["targets"]))


def test_the_recording_device_leaves_no_trace(device, tmp_path):
    made = [export_every_kind_of_step(d, tmp_path / d.api, ["spirv"]) for d in (device, portable.device())]
    assert made[0] == made[1] == manifest_of(tmp_path / device.api)


def test_views_are_bound_where_any_device_can(replay, one_device, tmp_path):
    kernel, x = one_device.kernel(add()), one_device.array(numbers(400))
    pairs = [(0, 64), (64, 132), (132, 200), (3, 301), (200, 200)]  # the starts of 50 that are read and written
    with one_device.record() as steps:
        for source, target in pairs:
            kernel(50, x[source : source + 50], x[target : target + 50])
        kernel(1, x[:0], x[:0])
    folder, outputs = tmp_path / "b", {"x": x, "tail": x[301:], "none": x[:0]}
    manifest = vkc.export.bundle(steps, folder, inputs={"x": x}, outputs=outputs, targets=[replay.target])
    assert all(span["offset"] % 256 == 0 for step in manifest["steps"] for span in step.get("bindings", []))
    expected = numbers(400)
    made = replay(folder, x=expected)
    for source, target in pairs:
        expected[target : target + 50] += expected[source : source + 50]
    np.testing.assert_array_equal(made["x"], expected)
    np.testing.assert_array_equal(made["tail"], expected[301:])
    assert made["none"].shape == (0,) and not stored(folder)


def test_written_views_that_overlap_are_refused(one_device, tmp_path):
    if one_device._stream.alignment > 128:
        pytest.skip("this device refuses the launch itself")
    buffers = "layout(binding = 0) buffer A { uint a[]; }; layout(binding = 1) buffer B { uint b[]; };"
    x = one_device.zeros(200, np.uint32)
    with one_device.record() as steps:
        one_device.kernel(glsl(buffers, "a[0] = b[1] = 1;"))(1, x, x[32:])
    with pytest.raises(vkc.UnsupportedError, match="a and b are both written and overlap"):
        vkc.export.bundle(steps, tmp_path / "b", outputs={"x": x})
    assert not list(tmp_path.iterdir())


def test_a_long_launch_is_cut_to_suit_any_device(replay, reopened, tmp_path):
    count, buffers = 70_000, "layout(binding = 0) buffer Y { uint y[]; };"
    shader = glsl(buffers, "y[i] += gl_WorkGroupID.x + gl_NumWorkGroups.x;", "local_size_x = 1")
    made = []
    for most in (9_000, 1 << 20):  # the device cut it finer, or not at all; neither runs it
        device = reopened(portable.device(), group_count=(most, 9, 9))
        y = device.empty(count, np.uint32)
        with device.record() as steps:
            device.kernel(shader)(count, y)
            device.kernel(shader)(count, y)
        options = {"inputs": {"y": y}, "outputs": {"y": y}, "targets": [replay.target]}
        made.append(vkc.export.bundle(steps, tmp_path / str(most), **options))
    assert made[0] == made[1] and made[0]["needs"]["group_count"] == [65535, 1, 1]
    y = numbers(count)
    np.testing.assert_array_equal(replay(tmp_path / "9000", y=y)["y"], y + 2 * (np.arange(count) + count))


def test_a_launch_that_the_device_cut_is_whole_again(one_device, reopened, on_vulkan, tmp_path):
    device = reopened(one_device, group_count=(2, 2, 2))
    x, y = device.array(numbers(500)), device.array(start := numbers(500))
    with device.record() as inner:
        device.kernel(add())(500, x, y)
    with device.record() as steps:
        inner.run()
        inner.run()
    del inner
    manifest = vkc.export.bundle(steps, tmp_path / "b", inputs={"x": x}, outputs={"y": y}, targets="spirv")
    assert [step["groups"] for step in manifest["steps"]] == [[8, 1, 1]] * 2 and len(manifest["shaders"]) == 1
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b", x=(x := numbers(500)))["y"], start + 2 * x)


def test_data_is_stored_however_it_reached_the_device(device, on_vulkan, tmp_path):
    kernel, values = device.kernel(add()), [numbers(70) for _ in range(5)]
    before, copied, by_sequence = device.array(values[0]), device.array(values[1]).copy(), device.empty(70, np.uint32)
    with device.record() as other:
        by_sequence[:] = values[2]
    with device.record() as steps:
        y, late = device.zeros(70, np.uint32), device.empty(70, np.uint32)
        for x in (before, copied, by_sequence, device.array(values[3]), late):
            kernel(70, x, y)
    other.run()
    late[:] = values[4]
    before.free()
    device.array(numbers(70))  # which would take the freed memory, if the sequence did not hold it
    vkc.export.bundle(steps, tmp_path / "b", outputs={"y": y}, targets="spirv")
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b")["y"], sum(values))


@pytest.mark.parametrize("runs", [0, 2])
def test_neither_inputs_nor_scratch_memory_are_stored(tmp_path, runs):
    one_device = vkc.device("@portable")
    one_device.array(np.full(1 << 16, 77, np.uint32))  # what the pool's memory then still holds
    image = one_device.array(RNG.integers(256, size=(9, 7, 3), dtype=np.uint8))
    target = one_device.empty(image.shape, image.dtype)
    with one_device.record() as steps:
        target[:] = vkc.image.box(vkc.image.box(image, 3), 3)
    for _ in range(runs):
        steps.run()
    vkc.export.bundle(steps, tmp_path / "b", inputs={"image": image}, outputs={"result": target}, targets="spirv")
    assert stored(tmp_path / "b") == []


def test_only_the_used_part_of_an_array_is_stored(one_device, on_vulkan, tmp_path):
    whole = one_device.array(values := numbers(10_000) + 1)
    with one_device.record() as steps:
        one_device.kernel(add())(128, whole[640:768], whole[6400:6528])
    inputs, outputs = {"half": whole[640:704]}, {"y": whole[6400:6530]}
    manifest = vkc.export.bundle(steps, tmp_path / "b", inputs=inputs, outputs=outputs, targets="spirv")
    assert manifest["needs"]["memory_bytes"] == 512 + 528 and not stored(tmp_path / "b")[0][:64].any()
    expected = values[6400:6530] + np.concatenate([half := numbers(64), values[704:768], [0, 0]])
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b", half=half)["y"], expected)


@pytest.mark.parametrize("profile", ["", "@portable"])
def test_a_sort_and_a_scan(one_device, on_vulkan, tmp_path, caplog, profile):
    device = vkc.device(one_device.id + profile)
    keys = device.array(numbers(5000))
    with device.record() as steps:
        sums = vkc.primitives.scan(vkc.primitives.sort(keys))
    vkc.export.bundle(steps, tmp_path / "b", inputs={"keys": keys}, outputs={"sums": sums}, targets="spirv")
    assert ("tuned to a CPU driver" in caplog.text) == (not profile and not device.is_gpu)
    keys[:] = (other := numbers(5000))
    steps.run()
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b", keys=other)["sums"], sums.numpy())


def test_the_vulkan_host_takes_subgroup_operations(on_vulkan, tmp_path):
    device = vkc.device("vulkan")
    blocks = "#extension GL_KHR_shader_subgroup_arithmetic : require\nlayout(binding = 0) buffer Y { uint y[]; };"
    kernel, y = device.kernel(glsl(blocks, "y[i] += subgroupMax(7u);")), device.array(numbers(64))
    with device.record() as steps:
        kernel(64, y)
    vkc.export.bundle(steps, tmp_path / "b", inputs={"x": y}, outputs={"y": y}, targets=["spirv"])
    x = numbers(64)
    np.testing.assert_array_equal(on_vulkan(tmp_path / "b", x=x)["y"], x + 7)


def test_what_some_gpus_lack_is_stated(one_device, tmp_path, caplog):
    if "float64" not in one_device.features:
        pytest.skip("this device has no float64")
    y = one_device.zeros(64, np.float64)
    with one_device.record() as steps:
        one_device.kernel(glsl("layout(binding = 0) buffer Y { double y[]; };", "y[i] += 1;"))(64, y)
    manifest = vkc.export.bundle(steps, tmp_path / "b", outputs={"y": y})
    assert manifest["needs"]["features"] == ["float64"] and "needs float64, which some GPUs lack" in caplog.text
    assert "metal" not in manifest["targets"] and "float64" in manifest["refused"]["metal"]


def test_bad_arguments(one_device, tmp_path):
    x, y, other, freed = (one_device.zeros(64, np.uint32) for _ in range(4))
    freed.free()
    with one_device.record() as steps:
        one_device.kernel(add())(64, x, y)
    for sequence, options, error, cause in [
        ("steps", {}, vkc.ArgumentTypeError, "expected a Sequence"),
        (one_device.record(), {}, vkc.StateError, "has not ended"),
        (steps, {"outputs": {}}, vkc.ArgumentError, "at least one array"),
        (steps, {"outputs": [y]}, vkc.ArgumentTypeError, "expected a dict"),
        (steps, {"outputs": {"y": y.numpy()}}, vkc.ArgumentTypeError, "y: expected an array on a device, or a texture"),
        (steps, {"outputs": {1: y}}, vkc.ArgumentError, "expected names"),
        (steps, {"outputs": {"x": x}}, vkc.ArgumentError, "x: no step of the sequence writes"),
        (steps, {"inputs": {"z": other}}, vkc.ArgumentError, "z: no step of the sequence uses"),
        (steps, {"inputs": {"z": freed}}, vkc.StateError, "free"),
        (steps, {"inputs": {"z": portable.device().empty(1)}}, vkc.ArgumentError, "was not recorded"),
        (steps, {"targets": ["vulkan"]}, vkc.ArgumentError, "expected one of glsl, spirv"),
    ]:
        with pytest.raises(error, match=cause):
            vkc.export.bundle(sequence, tmp_path / "b", **{"outputs": {"y": y}} | options)
    assert not list(tmp_path.iterdir())
