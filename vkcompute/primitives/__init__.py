"""The parallel building blocks that the families share."""

from vkcompute.primitives._fft import fft, ifft
from vkcompute.primitives._neighbors import Neighbors, knn
from vkcompute.primitives._rows import compact
from vkcompute.primitives._scan import reduce, scan
from vkcompute.primitives._sort import argsort, sort

__all__ = ["Neighbors", "argsort", "compact", "fft", "ifft", "knn", "reduce", "scan", "sort"]
