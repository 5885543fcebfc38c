"""The range of float32, and the scaling by powers of two that brings numbers into it and back."""

import functools

import numpy as np

SMALLEST_NORMAL, LARGEST_FLOAT = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def as_directions(vectors: np.ndarray) -> np.ndarray:
    """Vectors of any length as float32, each scaled so that its largest component is from a half to 1."""
    vectors = vectors.astype(np.result_type(vectors, np.float32), copy=False)
    exponents = np.frexp(functools.reduce(np.maximum, np.abs(vectors).T).T)[1][..., None]
    with np.errstate(all="ignore"):
        return np.ldexp(vectors, -exponents).astype(np.float32, copy=False)


def times_power_of_two(numbers: np.ndarray, exponent: int) -> np.ndarray:
    """In float64 or complex128, in which it is exact."""
    wide = np.array(numbers, np.result_type(numbers, np.float64), order="C")
    parts = wide.reshape(-1).view(wide.real.dtype)
    np.ldexp(parts, exponent, out=parts)
    return wide


def scaled_back(distances: np.ndarray, exponent: int) -> np.ndarray:
    """Float32 over 2**exponent: as float32 if that holds them all exactly, and else as float64."""
    if not exponent:
        return distances
    try:
        with np.errstate(over="raise", under="raise"):
            return np.ldexp(distances, -exponent)
    except FloatingPointError:
        return times_power_of_two(distances, -exponent)
