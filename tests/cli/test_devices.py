import json

from support import NO_DRIVERS, python

import vkcompute as vkc


def test_every_device_is_listed(command, tmp_path):
    status, output, _ = command("devices", "--json", tmp_path / "a.json")
    assert status == 0
    assert all(device.id in output and device.name in output for device in vkc.devices())
    assert [each["id"] for each in json.loads((tmp_path / "a.json").read_text())["devices"]] == [
        d.id for d in vkc.devices()
    ]


def test_a_named_device_shows_its_limits(command, device):
    assert f"shared_bytes         {device.limits.shared_bytes}" in command("devices", "--device", device.id)[1]


def test_each_missing_api_says_how_to_get_it():
    lines = python("from vkcompute import cli; cli.main(['devices'])", **NO_DRIVERS).splitlines()
    reasons = dict(line.split(": ", 1) for line in lines[1:] if line)
    assert list(reasons) == ["vulkan", "cuda", "opencl"]
    assert "install" in reasons["vulkan"] and "install" in reasons["opencl"]
