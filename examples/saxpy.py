"""Run one shader on every device: called, then recorded and replayed."""

from pathlib import Path

import numpy as np

import vkcompute as vkc

shader = vkc.Shader.load(Path(__file__).with_name("saxpy.comp"))
n = 1 << 20

for device in vkc.devices():
    saxpy = device.kernel(shader)
    x, y = device.array(np.ones(n, np.float32)), device.zeros(n, "float32")
    saxpy(n, x=x, y=y, a=2.0, count=n)

    with device.record() as steps:
        for _ in range(10):
            saxpy(n, x, y, a=1.0, count=n)
    with device.timer() as timer:
        steps.run()

    print(f"{device.id} ({device.name}): y[0] = {y.numpy()[0]}, {timer.ms / len(steps):.3f} ms a launch")
