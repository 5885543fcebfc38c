"""Text that is nothing but numbers, in lines of any length."""

import warnings
from typing import Any

import numpy as np

_SPACES = bytes.maketrans(b"\r\n", b"  ")


def starts(text: bytes) -> np.ndarray:
    """Where each word begins."""
    is_ink = np.frombuffer(b" " + text, np.uint8) > ord(" ")
    return np.flatnonzero(is_ink[1:] & ~is_ink[:-1])


def numbers(text: bytes, dtype: Any = np.float64) -> np.ndarray:
    """All of them, or a ValueError."""
    with warnings.catch_warnings(action="ignore"):  # of text with none
        return np.loadtxt([text.translate(_SPACES).decode("ascii")], dtype, comments=None, ndmin=1)
