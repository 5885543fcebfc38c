"""Reading NIfTI-1 and NIfTI-2, through nibabel."""

import math
from pathlib import Path

import numpy as np

from vkcompute._formats import decoding, require
from vkcompute.errors import FormatError
from vkcompute.mesh._formats.volume import Stored, check_dtype, check_fits, check_shape

_BEST_DEFLATION = 1032


def read(path: Path, _: bool) -> Stored:
    nibabel = require("nibabel", path)
    with decoding(path, "a NIfTI file", "nibabel.global"):
        image = nibabel.load(path)
        stored, header = image.dataobj, image.header
        check_shape(stored.shape, path)
        check_dtype(stored.dtype, path)
        room = path.stat().st_size * (_BEST_DEFLATION if path.suffix.lower() == ".gz" else 1)
        if stored.offset + (count := math.prod(stored.shape)) * stored.dtype.itemsize > room:
            raise FormatError(f"{path}: cut short: it ends before the {count:,} voxels of its header")
        if path.suffix.lower() == ".gz":
            check_fits(count * stored.dtype.itemsize, path)
        with nibabel.openers.Opener(str(path)) as file:
            values = nibabel.volumeutils.array_from_file(stored.shape, stored.dtype, file, stored.offset, mmap="r")
            file.read(1)  # gzip tests its checksum only at the end
        # With neither form the standard scales by the voxel's size, where nibabel would also mirror and centre.
        is_placed = header["sform_code"] or header["qform_code"]
        affine = image.affine if is_placed else np.diag([*header.get_zooms()[:3], 1])
        return Stored(values, affine, (float(stored.slope), float(stored.inter)))
