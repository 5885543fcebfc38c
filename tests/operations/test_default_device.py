"""Which device does the work when none is named."""

import dataclasses
import json

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.runtime import registry

VERTICES, FACES = np.eye(3, dtype=np.float32), np.array([[0, 1, 2]], np.uint32)
POCL = "Portable Computing Language 3.1"


@pytest.fixture(autouse=True)
def as_for_a_user(monkeypatch, real_quickest):
    monkeypatch.setattr(registry, "quickest", real_quickest)
    monkeypatch.delenv("VKCOMPUTE_DEVICE", raising=False)


@pytest.fixture
def pocl():
    if vkc.device().is_gpu or not registry.devices_of("opencl"):
        pytest.skip("needs lavapipe and PoCL, and no GPU")
    return vkc.device("opencl")


@pytest.mark.parametrize(
    ("kind", "driver", "named", "expected"),
    [
        ("cpu", POCL, "", "opencl:0"),
        ("cpu", POCL, "vulkan", "vulkan:0"),
        ("cpu", "rusticl 24", "", "vulkan:0"),
        ("integrated", POCL, "", "vulkan:0"),
    ],
)
def test_only_pocl_goes_before_only_a_cpu_driver(one_device, monkeypatch, caplog, kind, driver, named, expected):
    def listed(api, **fields):
        return [vkc.Device(dataclasses.replace(one_device._info, id=f"{api}:0", **fields), None)]

    found = {"vulkan": listed("vulkan", kind=kind), "cuda": [], "opencl": listed("opencl", kind="cpu", driver=driver)}
    monkeypatch.setattr(registry, "_found", found)
    monkeypatch.setattr(registry, "_announced", set())
    monkeypatch.setenv("VKCOMPUTE_DEVICE", named)
    caplog.clear()
    assert [registry.quickest().id for _ in range(2)] == [expected] * 2
    assert caplog.text.count("not a GPU") == caplog.text.count(expected) == (kind == "cpu")
    assert vkc.device().id == "vulkan:0"


@pytest.mark.parametrize(
    "call",
    [
        lambda: vkc.primitives.reduce(VERTICES.ravel()),
        lambda: vkc.image.gaussian(VERTICES, 1.0),
        lambda: vkc.geo.idw(VERTICES[:, :2], VERTICES[0], VERTICES[:, :2] + 0.1),
        lambda: vkc.render.intersect(VERTICES, FACES, np.zeros(3), np.ones(3)),
    ],
    ids=["reduce", "gaussian", "idw", "intersect"],
)
def test_a_call_on_host_arrays_takes_pocl(pocl, call):
    with pocl.profile() as profile:
        call()
    assert profile.events


def test_a_command_takes_pocl(pocl, command, tmp_path):
    np.save(tmp_path / "a.npy", VERTICES)
    arguments = tmp_path / "a.npy", tmp_path / "b.npy", "--gaussian", 1, "--json", tmp_path / "a.json"
    assert command("filter", *arguments)[0] == 0
    assert json.loads((tmp_path / "a.json").read_text())["device"] == pocl.id


def test_what_may_meet_arrays_of_the_default_device_stays_on_it(pocl):
    assert vkc.render.Hierarchy(VERTICES, FACES).device is vkc.device() is not pocl
    assert vkc.render.Renderer(vkc.render.Scene()).device is vkc.device()


def test_a_call_stays_on_a_device_that_is_watched(pocl):
    usual = vkc.device()
    for block in (usual.timer, usual.profile):
        with block():
            assert registry.quickest() is usual
        assert registry.quickest() is pocl
    with pytest.raises(vkc.ArgumentTypeError, match="a recording takes arrays on the device"), usual.record():
        vkc.image.gaussian(VERTICES, 1.0)
