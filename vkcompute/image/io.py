"""A filter's taps from a file. Images need no conversion: `formats.images.io` reads and writes them."""

from pathlib import Path

import numpy as np

from vkcompute.formats.tables import taps
from vkcompute.image.taps import checked


def read_taps(path: Path) -> np.ndarray:
    return checked(taps.read(path), 2, f"{path}: taps")
