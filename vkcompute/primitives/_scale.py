"""Numbers that were scaled by a power of two, so that float32 could work on them."""

import numpy as np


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
