"""Reading a stack of TIFF slices. x runs across, y down the rows and z through the pages, which is right-handed."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from vkcompute.base.libraries import decoding, reader_of, require
from vkcompute.errors import FileError, FormatError, UnavailableError
from vkcompute.formats.images.exif import TRANSPOSED, upright
from vkcompute.formats.volumes.slices import in_order
from vkcompute.formats.volumes.volume import UNSCALED, Stored, check_fits

ENDINGS = (".tif", ".tiff")

_MILLIMETRES = {"pm": 1e-9, "Å": 1e-7, "nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3, "inch": 25.4, "in": 25.4}
_MILLIMETRES |= dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00B5m"), 1e-3)
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_SCREEN_DPI = (1, 72, 96)  # what programs write when they know no size
_MOST_CHANNELS = 4
_UNDONE_BY = {6: 8, 8: 6}  # any other orientation undoes itself


def read_folder(folder: Path) -> Stored:
    paths = _slices(folder)
    first, affine = _slice(paths[0])
    if first.ndim == 3 and len(first) == len(paths) and ".ome." in paths[0].name.lower():  # each names them all
        return Stored(first.T, affine)
    if first.ndim != 2:
        raise FormatError(f"{paths[0]}: is a stack itself; expected one slice in each file of a folder")
    check_fits(len(paths) * first.nbytes, folder)
    values = np.empty((len(paths), *first.shape), first.dtype)
    for at, path in enumerate(paths):
        pixels = _slice(path)[0]
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise FormatError(
                f"{path}: is {pixels.shape} of {pixels.dtype}, and {paths[0].name} is {first.shape} of {first.dtype}"
            )
        values[at] = pixels
    return Stored(values.T, affine)


def _slice(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The values, with the rows first, and the affine."""
    volume = reader_of(path, dict.fromkeys(ENDINGS, read), "read a slice from")(path, False).loaded(path)
    return volume.values.T, volume.affine


def _slices(folder: Path) -> list[Path]:
    try:
        paths = [path for path in folder.iterdir() if path.suffix.lower() in ENDINGS and not path.name.startswith(".")]
    except OSError as error:
        raise FileError(f"{folder}: cannot be read: {error.strerror}") from None
    if not paths:
        raise FormatError(f"{folder}: has no slices; expected files that end in {' or '.join(ENDINGS)}")
    return in_order(paths, folder)


def read(path: Path, mapped: bool) -> Stored:
    tifffile = require("tifffile", path)
    with decoding(path, "a TIFF file", "tifffile"), tifffile.TiffFile(path) as tiff:
        stacks = [each for each in tiff.series if not each.keyframe.is_reduced]
        first, page = stacks[0], stacks[0].keyframe
        if page.samplesperpixel > 1 or (first.axes == "CYX" and first.shape[0] <= _MOST_CHANNELS):
            raise FormatError(f"{path}: has RGB or other colour channels; expected one number for each voxel")
        if len(stacks) > 1 and {(each.shape, each.dtype) for each in stacks} != {(page.shape, page.dtype)}:
            raise FormatError(f"{path}: holds {len(stacks)} images that do not make one stack")
        if page.compression == tifffile.COMPRESSION.NONE and first.size * page.bitspersample > 8 * tiff.filehandle.size:
            raise FormatError(f"{path}: cut short: it ends before the {first.size:,} voxels of its header")
        if not (is_mapped := mapped and len(stacks) == 1 and first.dataoffset is not None):
            check_fits(len(stacks) * first.nbytes, path)
        orientation = page.tags.valueof("Orientation")
        if len(stacks) > 1 or first.kind in ("generic", "uniform"):  # other kinds describe all pages in the first
            turns = {each.aspage().tags.valueof("Orientation", 1) for stack in stacks for each in stack.pages}
            if len(turns) > 1:
                raise FormatError(f"{path}: its pages differ in their Orientation; save them as a folder of slices")
        if is_mapped:
            dtype = first.dtype.newbyteorder(tiff.byteorder)
            values: np.ndarray = np.memmap(path, dtype, "r", first.dataoffset, first.shape)
        elif page.compression in tifffile.TIFF.DECOMPRESSORS:
            values = np.stack([each.asarray() for each in stacks]) if len(stacks) > 1 else first.asarray()
        elif page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.bitspersample <= 32:
            stored = upright(_through_pillow(path), _UNDONE_BY.get(orientation, orientation), rows=1)
            values = stored.astype(page.dtype).reshape(len(stacks), *first.shape)
        else:
            raise UnavailableError(f"{path}: its {page.compression.name} compression needs `pip install imagecodecs`")
        imagej = tiff.imagej_metadata or {}
        is_line = imagej.get("cf") == 0  # a calibration, as for signed 16-bit values
        scaling = (float(imagej["c1"]), float(imagej["c0"])) if is_line else UNSCALED
        spacing = _ome_spacing(tiff.ome_metadata or "") or _spacing(page, imagej, first.ndim > 2)
        if orientation in TRANSPOSED:
            spacing[:2] = spacing[1::-1]
        values = upright(values, orientation, rows=-2)
        return Stored(values.squeeze().T, np.diag([*spacing, 1]), scaling)


def _through_pillow(path: Path) -> np.ndarray:
    """Pillow has decoders, such as LZW's, that tifffile has only with imagecodecs. It turns the pages upright."""
    from PIL import Image, ImageSequence

    with Image.open(path) as image:
        return np.stack([np.asarray(page) for page in ImageSequence.Iterator(image)])


def _in_one_unit(sizes: list[float], units: list[str]) -> list[float]:
    """The unit of x."""
    scales = [_MILLIMETRES.get(unit) for unit in units]
    return [size * (scale / scales[0] if scale and scales[0] else 1) for size, scale in zip(sizes, scales, strict=True)]


def _ome_spacing(xml: str) -> list[float]:
    pixels = ElementTree.fromstring(xml).find(".//{*}Pixels") if xml else None
    if pixels is None or "PhysicalSizeX" not in pixels.attrib:
        return []
    names = [name if (name := f"PhysicalSize{axis}") in pixels.attrib else "PhysicalSizeX" for axis in "XYZ"]
    return _in_one_unit([float(pixels.attrib[x]) for x in names], [pixels.get(f"{x}Unit", "µm") for x in names])


def _spacing(page: Any, imagej: dict[str, Any], is_stack: bool) -> list[float]:
    """From the resolution tags, which say nothing of z. ImageJ adds it, and leaves out a spacing of 1."""
    ratios = [page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "XY"]
    across, down = (length / pixels if length and pixels else 1.0 for pixels, length in ratios)
    if imagej:
        deep = abs(float(imagej.get("spacing", 1 if is_stack else across)))
        return _in_one_unit([across, down, deep], [imagej.get(f"{axis}unit", imagej.get("unit", "")) for axis in "xyz"])
    unit = _RESOLUTION_UNITS.get(page.resolutionunit, "")
    if unit == "inch" and across == down and round(1 / across, 1) in _SCREEN_DPI:
        return [1.0, 1.0, 1.0]
    return [size * _MILLIMETRES.get(unit, 1) for size in (across, down, across)]
