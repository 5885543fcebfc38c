"""The parallel building blocks that the families share."""

from vkcompute.primitives._neighbors import Neighbors, knn
from vkcompute.primitives.fourier import fft, ifft
from vkcompute.primitives.matrices import matmul
from vkcompute.primitives.rows import compact
from vkcompute.primitives.sorting import argsort, sort
from vkcompute.primitives.sums import reduce, scan

__all__ = ["Neighbors", "argsort", "compact", "fft", "ifft", "knn", "matmul", "reduce", "scan", "sort"]
