"""A grid of values, and where it lies."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vkcompute.errors import FormatError


@dataclass(frozen=True, eq=False)
class Volume:
    """`values` is a 3D array, which may be a read-only map of the file. `affine` takes (i, j, k, 1) to the world."""

    values: np.ndarray
    affine: np.ndarray


def check_shape(shape: tuple[int, ...], path: Path) -> None:
    """Axes of length 1 may follow the first three."""
    shown = "×".join(map(str, shape)) or "one value"
    if min(shape, default=1) < 1:
        raise FormatError(f"{path}: has no voxels ({shown})")
    if len(shape) < 3:
        raise FormatError(f"{path}: is {len(shape)}D ({shown}); expected a 3D volume")
    if math.prod(shape[3:]) > 1:
        raise FormatError(f"{path}: is {len(shape)}D ({shown}); expected a 3D volume: save one channel or time point")
    if min(shape[:3]) < 2:
        raise FormatError(f"{path}: is flat ({shown}); a volume has at least 2 voxels along each axis")


def check_dtype(dtype: np.dtype, path: Path) -> None:
    if dtype.kind not in "biuf":
        found = f"{''.join(dtype.names)} colours" if dtype.names and dtype.names[0] == "R" else f"{dtype} values"
        raise FormatError(f"{path}: has {found}; expected one real number for each voxel")


def checked(volume: Volume, path: Path) -> Volume:
    values, affine = volume.values, np.asarray(volume.affine, np.float64)
    check_shape(values.shape, path)
    check_dtype(values.dtype, path)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise FormatError(f"{path}: its spacing or orientation is flat or not finite: {affine[:3].tolist()}")
    return Volume(values.reshape(values.shape[:3]).astype(values.dtype.newbyteorder("="), copy=False), affine)


def scaled(values: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Stored values in their real units: as float32, unless that cannot hold the stored type."""
    if (slope, intercept) == (1, 0):
        return values
    result = np.array(values, np.result_type(values.dtype, np.float32))
    result *= slope
    result += intercept
    return result
