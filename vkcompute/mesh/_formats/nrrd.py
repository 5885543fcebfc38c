"""Reading NRRD, with its header attached or detached, through pynrrd."""

from pathlib import Path

import numpy as np

from vkcompute._formats import decoding, require
from vkcompute.errors import FormatError
from vkcompute.mesh._formats.volume import Volume, check_shape

_SPATIAL = ("domain", "space", "none", "???")


def read(path: Path) -> Volume:
    nrrd = require("nrrd", path)
    with decoding(path, "an NRRD file"):
        values, header = nrrd.read(str(path))
        kinds = header.get("kinds", ["domain"] * values.ndim)
        for kind, size in zip(kinds, values.shape, strict=True):
            if size > 1 and kind.lower() not in _SPATIAL and (values.ndim > 3 or kind.lower() not in ("list", "time")):
                raise FormatError(f"{path}: has an axis of {size} {kind!r} values; expected one number for each voxel")
        axes = [axis for axis, size in enumerate(values.shape) if size > 1 or values.ndim <= 3]
        check_shape(tuple(values.shape[axis] for axis in axes), path)
        affine = np.eye(4)
        if "space directions" in header:
            affine[:3, :3] = np.transpose([header["space directions"][axis][:3] for axis in axes])
        elif "spacings" in header:
            affine[:3, :3] = np.diag(np.nan_to_num(header["spacings"][axes], nan=1))
        affine[:3, 3] = header.get("space origin", np.zeros(3))[:3]
        return Volume(values.reshape([values.shape[axis] for axis in axes]), affine)
