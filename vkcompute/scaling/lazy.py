"""What the families need to take Dask's arrays, without importing Dask for anything else."""

import math
import sys
import uuid
from collections.abc import Sequence
from typing import Any

from vkcompute.base.libraries import require
from vkcompute.errors import ArgumentError
from vkcompute.runtime import Device, DeviceLike


def is_lazy(data: Any) -> bool:
    return (module := sys.modules.get("dask.array")) is not None and isinstance(data, module.Array)


def check_chunks(data: Any, what: str) -> None:
    if any(map(math.isnan, data.shape)):
        raise ArgumentError(f"{what}: the sizes of its chunks are unknown; call its .compute_chunk_sizes()")


def shared(value: object, what: str) -> Any:
    """`value` under a key of its own in Dask's graph, so that a worker fetches it once for all its chunks."""
    return require("dask", what).delayed(value, name=f"{what}-shared-{uuid.uuid4().hex}", traverse=False)


def device_names(device: DeviceLike) -> Any:
    """`device=` in a form that can be sent to a worker, which opens its own devices of those names."""
    if isinstance(device, Sequence) and not isinstance(device, str):
        return [device_names(each) for each in device]
    return device.id if isinstance(device, Device) else device
