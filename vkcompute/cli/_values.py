"""Lists of numbers as they are written on a command line."""

import math
import re

from vkcompute.errors import ArgumentError


def numbers(text: str, separator: str) -> list[float]:
    """Empty if one is not a finite number. `separator` is a regular expression."""
    try:
        found = [float(part) for part in re.split(separator, text)]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def spacing(text: str) -> list[float]:
    sizes = numbers(text, ",")
    if len(sizes) != 3 or min(sizes) <= 0:
        raise ArgumentError(f"--spacing: expected three positive numbers, such as 0.5,0.5,2; got {text!r}")
    return sizes
