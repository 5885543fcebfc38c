"""Division and rounding of sizes."""

from typing import TypeVar

import numpy as np

Count = TypeVar("Count", int, np.ndarray)


def ceil_div(count: Count, step: int) -> Count:
    """`count / step`, rounded up."""
    return -(-count // step)


def round_up(count: Count, step: int) -> Count:
    """The least multiple of `step` that is not below `count`."""
    return ceil_div(count, step) * step


def power_of_two_from(count: int) -> int:
    """The least that is not below `count`, which is at least 1."""
    return 1 << (count - 1).bit_length()
