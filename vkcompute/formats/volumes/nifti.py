"""Reading NIfTI-1 and NIfTI-2, through nibabel."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

from vkcompute.base import files
from vkcompute.base.libraries import decoding, require
from vkcompute.errors import FormatError
from vkcompute.formats.volumes.volume import Stored, check_dtype, check_fits, check_shape

_BEST_DEFLATION = 1032
_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_HEADER = 540


def read(path: Path, _: bool) -> Stored:
    nibabel = require("nibabel", path)
    with files.reading(path) as on_disk, decoding(path, "a NIfTI file", "nibabel.global"):
        is_packed = on_disk.read(2) == _GZIP_MAGIC  # a download may unpack a file, and leave its name
        on_disk.seek(0)
        file = gzip.GzipFile(fileobj=on_disk) if is_packed else on_disk
        image = _image(nibabel, file, path)
        stored, header = image.dataobj, image.header
        check_shape(stored.shape, path)
        check_dtype(stored.dtype, path)
        room = path.stat().st_size * (_BEST_DEFLATION if is_packed else 1)
        if stored.offset + (count := math.prod(stored.shape)) * stored.dtype.itemsize > room:
            raise FormatError(f"{path}: cut short: it ends before the {count:,} voxels of its header")
        if is_packed:
            check_fits(count * stored.dtype.itemsize, path)
        values = nibabel.volumeutils.array_from_file(stored.shape, stored.dtype, file, stored.offset, mmap="r")
        file.read(1)  # gzip tests its checksum only at the end
        # With neither form the standard scales by the voxel's size, where nibabel would also mirror and centre.
        is_placed = header["sform_code"] or header["qform_code"]
        affine = image.affine if is_placed else np.diag([*header.get_zooms()[:3], 1])
        return Stored(values, affine, (float(stored.slope), float(stored.inter)))


def _image(nibabel: Any, file: Any, path: Path) -> Any:
    """By the file's content. `nibabel.load` goes by its name, which it also changes to lower case."""
    start = file.read(_LONGEST_HEADER)
    file.seek(0)
    for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image):
        if kind.header_class.may_contain_header(start):
            if kind.header_class.pair_magic in (start[344:347], start[4:7]) and len(start) < _LONGEST_HEADER:
                raise FormatError(f"{path}: is the header of a .hdr and .img pair; save both as one .nii file")
            return kind.from_stream(file)
    raise FormatError(f"{path}: not a NIfTI file, or cut short: it starts with no whole NIfTI-1 or NIfTI-2 header")
