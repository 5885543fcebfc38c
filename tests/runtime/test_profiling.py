"""`Device.profile` sees every command once, however it was queued, and changes no result."""

import json
import threading

import numpy as np
import pytest
from support import glsl

import vkcompute as vkc
from vkcompute.runtime import host_pool, tracer

ADD = "layout(binding = 0) buffer Y { uint y[]; }; layout(push_constant) uniform P { uint amount; };"


@pytest.fixture
def add(device):
    return device.kernel(glsl(ADD, "y[i] += amount;"))


def calls(profile, *kinds):
    return {row.name: row.calls for row in profile.rows if row.kind in kinds}


def test_kernels_copies_transfers_and_waits(device, add):
    with device.profile() as profile:
        y = device.array(np.ones(6400, "u4"))
        for _ in range(3):
            add(6400, y, amount=2)
        copy = y.copy()
        y.fill(0)
        device.synchronize()
        assert (copy.numpy() == 7).all()
    on_device = [event for event in profile.events if event.thread is None]
    assert [event.name for event in on_device] == ["upload", *["tested"] * 3, "copy", "fill", "download"]
    assert [event.nbytes for event in on_device] == [25600, 0, 0, 0, 25600, 25600, 25600]
    assert on_device[1].groups == (100, 1, 1)
    assert calls(profile, "wait").keys() == {"wait for upload", "synchronize", "wait for download"}
    row = next(row for row in profile.rows if row.name == "tested")
    assert 0 < row.min_ms <= row.mean_ms <= row.max_ms < row.total_ms < profile.device_ms <= profile.wall_ms
    assert device._stream.tracer is None and device._stream._backend is device._stream._untraced


def test_recordings_recorded_functions_and_the_library(device, add):
    @vkc.recorded
    def step(y):
        add(64, result := y.copy(), amount=1)
        return result

    y = device.zeros(64, "u4")
    with device.record() as earlier:
        add(64, y, amount=1)
        add(64, y, amount=10)
    for _ in range(6):  # until it is replayed
        step(y)
    with device.profile() as profile:
        with device.record() as later:
            earlier.run()
        for steps in (earlier, later):
            steps.run()
        results = [step(y) for _ in range(5)]
    assert calls(profile, "kernel", "copy") == {"tested": 9, "copy": 5}
    later.run()
    assert (y.numpy() == 33).all() and all((each.numpy() == 23).all() for each in results)
    with device.profile() as profile:
        assert vkc.primitives.reduce(np.ones(1000, "f4"), device=device) == 1000
    assert any("reduce" in name for name in calls(profile, "kernel"))


def test_transfers_over_a_bus(with_a_bus):
    size = host_pool.SMALLEST
    pinned = with_a_bus.host_array(size, "u1")
    pinned[:] = 5
    with with_a_bus.profile() as profile:
        array = with_a_bus.array(pinned)
        assert (array.numpy() == 5).all() and (array[:100].download().numpy() == 5).all()
    moved = [(event.name, event.nbytes) for event in profile.events if event.kind == "transfer"]
    assert moved == [("upload", size), ("download", size), ("download", 100)]


def test_textures_indirect_launches_and_compilations(device, reopened):
    device = reopened(device)
    counts, y = device.array(np.array([2, 1, 1], "u4")), device.zeros(128, "u4")
    with device.profile() as profile:
        device.kernel(glsl(ADD, "y[i] += amount;")).groups(counts, y, amount=3)
        assert (device.texture(y, "r32ui").numpy() == 3).all()
    assert [event.groups for event in profile.events if event.kind == "kernel"] == [None]
    assert calls(profile, "compile") == {"compile tested": 1} and calls(profile, "copy")["texture copy"] == 2


def test_long_nested_and_threaded_profiles(device, add, monkeypatch):
    monkeypatch.setattr(tracer, "_MOST_PENDING", 8)
    y = device.zeros(64, "u4")
    with device.profile() as outer:
        for _ in range(50):
            add(64, y, amount=1)
        assert len(device._stream.tracer._pending) <= 8
        with device.profile() as inner:
            thread = threading.Thread(target=lambda: (add(64, y, amount=1), device.synchronize()), name="worker")
            thread.start()
            thread.join()
        add(64, y, amount=1)
    assert (calls(outer, "kernel"), calls(inner, "kernel")) == ({"tested": 52}, {"tested": 1})
    assert {event.thread for event in inner.events} == {None, "worker"}
    assert (y.numpy() == 52).all()


def test_the_table_and_the_trace(one_device, tmp_path):
    shader = vkc.Shader(glsl(ADD, "y[i] += amount;").spirv, "a<b>")
    add, y = one_device.kernel(shader), one_device.zeros(64, "u4")
    with one_device.profile() as profile:
        for _ in range(20):
            add(64, y, amount=1)
        y.numpy()
    title, headings, *rows = str(profile).splitlines()
    assert title.startswith(one_device.id) and headings.split()[:3] == ["name", "kind", "calls"]
    assert ["a<b>", "kernel", "20"] in [row.split()[:3] for row in rows]
    assert "a&lt;b&gt;</td>" in profile._repr_html_()
    profile.save(tmp_path / "trace.json")
    trace = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {each["args"]["name"]: each["tid"] for each in trace if each["name"] == "thread_name"}
    slices = [each for each in trace if each["ph"] == "X" and each["tid"] == tracks["device"]]
    assert len(slices) == 21 and "host: MainThread" in tracks
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(slices, slices[1:], strict=False))  # noqa: RUF007
    assert sum(each["dur"] for each in slices) == pytest.approx(1000 * profile.device_ms, abs=0.1)
    with pytest.raises(vkc.FileError):
        profile.save(tmp_path / "missing" / "trace.json")


def test_misuse_and_errors(one_device):
    with one_device.profile() as empty, pytest.raises(vkc.StateError, match="has not ended"):
        str(empty)
    assert empty.rows == [] and "0.000 of" in str(empty)
    with pytest.raises(vkc.StateError, match="taken once"), empty:
        pass
    with one_device.record(), pytest.raises(vkc.StateError, match="while recording"), one_device.profile():
        pass
    with pytest.raises(ZeroDivisionError), one_device.profile() as failed:
        one_device.zeros(64 // len(one_device.zeros(4)[:0]))
    assert one_device._stream.tracer is None and calls(failed, "copy") == {"fill": 1}
