"""The orientations of TIFF and EXIF. Any value but 2 to 8 means none."""

import numpy as np

TRANSPOSED = (5, 6, 7, 8)


def upright(pixels: np.ndarray, orientation: object, rows: int = 0) -> np.ndarray:
    """A view. `rows` is the axis of the rows, and that of the columns follows it."""
    if orientation in TRANSPOSED:
        pixels = pixels.swapaxes(rows, rows + 1)
    return np.flip(pixels, (rows,) * (orientation in (3, 4, 7, 8)) + (rows + 1,) * (orientation in (2, 3, 6, 7)))
