"""Devices, arrays, kernels and sequences, over one small interface to each API."""

from vkcompute.runtime.array import Array, ArrayInput, as_numpy
from vkcompute.runtime.device import Device
from vkcompute.runtime.download import Download
from vkcompute.runtime.info import DeviceInfo, Limits
from vkcompute.runtime.kernel import Kernel
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.sequence import Sequence
from vkcompute.runtime.texture import SampledTexture, Texture
from vkcompute.runtime.varying import Varying

__all__ = [
    "Array",
    "ArrayInput",
    "Device",
    "DeviceInfo",
    "DeviceLike",
    "Download",
    "Kernel",
    "Limits",
    "SampledTexture",
    "Sequence",
    "Texture",
    "Varying",
    "as_numpy",
]
