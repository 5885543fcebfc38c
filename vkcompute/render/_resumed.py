"""Finishing what lavapipe 22.3 cuts short, with shaders that keep their state between launches (resume.glsl)."""

from collections.abc import Sequence

import numpy as np

from vkcompute.operations.shipped import kernel
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.toolchain.shader import shipped

_BATCH_BYTES = 16 << 20
_LAUNCHES_A_ROUND = 16  # after which the tasks that are done are taken out
_MOST_ADDED = 67  # rays that follow from one hit: to each light, mirrored, refracted and straight on


def resume_rays(device: Device, buffers: Sequence[Array], rays: np.ndarray, **arguments: float) -> None:
    """Write the answers for the rays of these indices. The buffers and arguments are those of intersect.glsl."""
    if len(rays):
        _finished(device, "intersect_resumed", buffers, ("ray", rays), "ray", {}, arguments)


def resumed_colors(device: Device, buffers: Sequence[Array], points: np.ndarray) -> np.ndarray:
    """The linear colours of samples, which are given in pixels from the image's middle."""
    constants = {"PENDING": _MOST_ADDED}
    return _finished(device, "shade_resumed", buffers, ("from_middle", points), "color", constants, {"is_layers": 0})


def resumed_layers(device: Device, buffers: Sequence[Array], points: np.ndarray) -> np.ndarray:
    """What is seen at such samples, as the records of seen.glsl."""
    constants = {"PENDING": _MOST_ADDED}
    return _finished(device, "shade_resumed", buffers, ("from_middle", points), "seen", constants, {"is_layers": 1})


def _finished(
    device: Device,
    name: str,
    buffers: Sequence[Array],
    given: tuple[str, np.ndarray],
    wanted: str,
    constants: dict[str, int],
    arguments: dict[str, float],
) -> np.ndarray:
    """Run a task for each of the values `given` for one of its fields, and return the field that is `wanted`."""
    field, values = given
    advance = kernel(device, f"render/{name}", STRIDE=1, **constants)
    record = shipped(f"render/{name}").buffers[-1].dtype
    results, batch = np.zeros(len(values), record[wanted]), _BATCH_BYTES // record.itemsize
    for first in range(0, len(values), batch):
        numbers = np.arange(first, min(first + batch, len(values)))
        tasks = np.zeros(len(numbers), record)
        tasks[field] = values[numbers]
        while len(tasks):
            on_device = device.array(tasks)
            for _ in range(_LAUNCHES_A_ROUND):
                advance(len(tasks), *buffers, on_device, count=len(tasks), **arguments)
            tasks = on_device.numpy()
            results[numbers] = tasks[wanted]
            is_left = tasks["is_done"] == 0
            numbers, tasks = numbers[is_left], tasks[is_left]
    return results
