"""A grid of values, and where it lies."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vkcompute.base.arguments import check_memory
from vkcompute.errors import FormatError

UNSCALED = (1.0, 0.0)
_STEEPEST = 1e15  # a slope past which, or past whose inverse, scaled values may leave float32's range


@dataclass(frozen=True, eq=False)
class Volume:
    """`values` is a 3D array, which may be a read-only map of the file. `affine` takes (i, j, k, 1) to the world."""

    values: np.ndarray
    affine: np.ndarray


class Stored(NamedTuple):
    """A volume in its file's own byte order and units."""

    values: np.ndarray
    affine: np.ndarray
    scaling: tuple[float, float] = UNSCALED  # a slope and an intercept

    @property
    def dtype(self) -> np.dtype:
        return real_dtype(self.values.dtype, self.scaling)

    def loaded(self, path: Path) -> Volume:
        if self.scaling == UNSCALED and self.values.dtype.isnative:
            return Volume(self.values, self.affine)
        check_fits(self.values.size * self.dtype.itemsize, path)
        return Volume(in_real_units(self.values, self.scaling), self.affine)


def real_dtype(stored: np.dtype, scaling: tuple[float, float]) -> np.dtype:
    """The dtype of values in their real units: float32 if they are scaled, unless that cannot hold them."""
    native = stored.newbyteorder("=")
    if scaling == UNSCALED:
        return native
    return np.result_type(native, np.float32 if 1 / _STEEPEST < abs(scaling[0]) < _STEEPEST else np.float64)


def in_real_units(stored: np.ndarray, scaling: tuple[float, float]) -> np.ndarray:
    dtype = real_dtype(stored.dtype, scaling)
    if scaling == UNSCALED:
        return stored.astype(dtype, copy=False)
    values = np.array(stored, dtype)
    values *= scaling[0]
    values += scaling[1]
    return values


def check_fits(nbytes: int, path: Path) -> None:
    """For a volume that has to be read whole."""
    check_memory(nbytes, f"{path}: its voxels", "`vkcompute isosurface` maps a file that is not compressed")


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


def checked(volume: Stored, path: Path) -> Stored:
    values, affine = volume.values, np.asarray(volume.affine, np.float64)
    check_shape(values.shape, path)
    check_dtype(values.dtype, path)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise FormatError(f"{path}: its spacing or orientation is flat or not finite: {affine[:3].tolist()}")
    return Stored(values.reshape(values.shape[:3]), affine, volume.scaling)
