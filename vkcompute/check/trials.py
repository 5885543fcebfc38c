"""The parts of a shader's check that the benchmark and the tuner build on."""

from vkcompute.check._arguments import Host, HostArray, HostTexture
from vkcompute.check._compare import Difference, Output
from vkcompute.check._diagnosis import explainer
from vkcompute.check._pixels import downloaded
from vkcompute.check._shader import Counts, invocations_of, specialized
from vkcompute.check._trial import Fault, Trial

__all__ = [
    "Counts",
    "Difference",
    "Fault",
    "Host",
    "HostArray",
    "HostTexture",
    "Output",
    "Trial",
    "downloaded",
    "explainer",
    "invocations_of",
    "specialized",
]
