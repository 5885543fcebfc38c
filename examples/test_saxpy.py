"""Two ways to test a shader on every device. Run `pytest examples`."""

from pathlib import Path

import numpy as np

import vkcompute as vkc

SHADER = vkc.Shader.load(Path(__file__).with_name("saxpy.comp"))
X = np.arange(1000, dtype=np.float32)


def test_on_each_device(vkc_device: vkc.Device) -> None:
    y = vkc_device.zeros(X.size)
    vkc_device.kernel(SHADER)(X.size, x=vkc_device.array(X), y=y, a=2.0, count=X.size)
    np.testing.assert_array_equal(y.numpy(), 2 * X)


def test_devices_agree_and_nothing_overruns() -> None:
    assert vkc.check.cross_check(SHADER, X.size, {"x": X, "y": np.ones_like(X), "a": 0.1, "count": X.size})
