"""Exact scaling of floats by powers of two."""

import math

import numpy as np


def power_of_two(size: float) -> float:
    """The largest that is not above it."""
    return math.ldexp(1, math.frexp(size)[1] - 1)


def largest_coordinate(points: np.ndarray) -> float:
    """In size, of those that are finite."""
    return float(np.abs(points).max(initial=0, where=np.isfinite(points)))


def near_one(values: np.ndarray) -> np.ndarray:
    """In float64, scaled so that the largest is from 1 to 2. Their products then stay in range."""
    return values.astype(np.float64) / power_of_two(largest_coordinate(values) or 1)
