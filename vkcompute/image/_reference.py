"""The judge of the filters: `np.pad` and a float64 sum.

It does not call scipy.ndimage, which goes wrong where the taps are far larger than the image.
"""

import numpy as np

_PAD_MODES = {"reflect": "symmetric", "constant": "constant", "nearest": "edge", "mirror": "reflect", "wrap": "wrap"}


def correlate(
    image: np.ndarray,
    taps: np.ndarray,
    mode: str = "reflect",
    cval: float = 0,
    anchor: tuple[int, int] | None = None,
    window: tuple[slice, slice] = (slice(None), slice(None)),
) -> np.ndarray:
    """The unrounded result within a window of an (H, W) or (H, W, C) image."""
    anchor = anchor or (taps.shape[0] // 2, taps.shape[1] // 2)
    indices = []
    for size, count, before, part in zip(image.shape, taps.shape, anchor, window, strict=False):
        options = {"constant_values": -1} if mode == "constant" else {}
        padded = np.pad(np.arange(size), (before, count - 1 - before), _PAD_MODES[mode], **options)  # type: ignore[call-overload]
        start, stop, _ = part.indices(size)
        indices.append(padded[start : stop + count - 1])
    rows, columns = indices
    patch = image[np.ix_(rows, columns)].astype(np.float64)
    patch[rows < 0] = patch[:, columns < 0] = cval
    height, width = len(rows) - taps.shape[0] + 1, len(columns) - taps.shape[1] + 1
    result = np.zeros((height, width, *image.shape[2:]))
    with np.errstate(invalid="ignore"):
        for (j, i), tap in np.ndenumerate(taps):
            if tap:
                result += tap * patch[j : j + height, i : i + width]
    return result


def stored(exact: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """What an image of this dtype should hold, still as float64."""
    return np.clip(np.rint(exact), 0, np.iinfo(dtype).max) if dtype.kind == "u" else exact


def row_means(image: np.ndarray, taps: np.ndarray, mode: str) -> np.ndarray:
    """The mean of each row of the unrounded result, for an (H, W, C) image. It costs one pass over the image."""
    widths = [(count // 2, count - 1 - count // 2) for count in taps.shape]
    padded = np.pad(image, (*widths, (0, 0)), _PAD_MODES[mode])  # type: ignore[call-overload]
    height, width = image.shape[:2]
    first = np.einsum("yxc->yc", padded[:, :width], dtype=np.float64)[:, None]
    gained = padded[:, width:].astype(np.float64) - padded[:, : taps.shape[1] - 1]
    sums = np.cumsum(np.concatenate([first, gained], axis=1), axis=1)  # of what lies under each column of taps
    return sum(np.einsum("i,yic->yc", row, sums[j : j + height]) for j, row in enumerate(taps)) / width
