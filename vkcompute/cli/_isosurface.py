"""`vkcompute isosurface`."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from vkcompute._arguments import option, real_numbers
from vkcompute.cli._meshing import Job, Preview, Target
from vkcompute.cli._shared import Json, OneDevice
from vkcompute.errors import ArgumentError, FormatError


def command(
    source: Annotated[
        Path, typer.Argument(metavar="VOLUME", help="NIfTI, NRRD, .npy, a TIFF stack or a folder of TIFF slices.")
    ],
    target: Target,
    level: Annotated[float, typer.Option(metavar="L", help="The value that the surface follows.")],
    inside: Annotated[
        str, typer.Option(metavar="SIDE", help="Whether the object's values are above or below the level.")
    ] = "above",
    closed: Annotated[bool, typer.Option("--closed", help="Cap the surface at the volume's border.")] = False,
    spacing: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="A voxel's size along each axis. Default: the file's.")
    ] = None,
    preview: Preview = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Make the surface where a volume has a given value.

    The file's spacing and orientation are honoured. Cells that touch NaN are skipped and counted.

    \b
    Examples:
      vkcompute isosurface head.nii.gz skull.stl --level 300 --closed --preview skull.png
      vkcompute isosurface slices/ cell.glb --level 80 --spacing 0.2,0.2,1
    """
    from vkcompute import mesh

    def read(path: Path) -> mesh.Volume:
        volume = mesh.read_volume(path)
        if not any(np.isfinite(plane).any() for plane in _planes(volume.values)):
            raise FormatError(f"{path}: has no values but NaN or infinity")
        if sizes:
            return mesh.Volume(volume.values, volume.affine * [*sizes / _spacing(volume.affine), 1])
        return volume

    def compute(volume: mesh.Volume, **options: Any) -> mesh.Mesh:
        options |= {"affine": volume.affine, "inside": inside, "closed": closed}
        return mesh.marching_cubes(volume.values, level, **options)

    option(inside, ("above", "below"), "--inside")
    real_numbers(level, (), "--level")
    sizes = None if spacing is None else _sizes(spacing)
    job = Job(source, target, json, preview, device)
    volume, made = job.run(read, compute)
    if closed or not len(made.faces):
        low, high = _range(volume.values)
        data = f"the data runs from {low!s} to {high!s}" if low < high else f"every value is {low!s}"
        if not len(made.faces):
            job.notes.append(f"the mesh is empty: no surface lies at --level {level:.15g}; {data}")
        elif not float(low) <= level <= float(high):
            job.notes.append(f"the mesh is only the volume's border: no surface lies at --level {level:.15g}; {data}")
    shape, voxel = volume.values.shape, _spacing(volume.affine).tolist()
    summary = f"{'×'.join(map(str, shape))} voxels of {volume.values.dtype}, each {'×'.join(f'{x:.4g}' for x in voxel)}"
    if made.skipped_cells:
        summary += f"; {made.skipped_cells:,} cells skipped for NaN"
    job.report(made, summary, shape=shape, spacing=voxel, skipped_cells=made.skipped_cells, level=level)
    job.draw(made, is_z_up=True)


def _sizes(text: str) -> list[float]:
    try:
        sizes = [float(size) for size in text.split(",")]
    except ValueError:
        sizes = []
    if len(sizes) != 3 or not all(0 < size < math.inf for size in sizes):
        raise ArgumentError(f"--spacing: expected three positive numbers, such as 0.5,0.5,2; got {text!r}")
    return sizes


def _spacing(affine: np.ndarray) -> np.ndarray:
    return np.linalg.norm(affine[:3, :3], axis=0)


def _planes(values: np.ndarray) -> np.ndarray:
    """The axes in the order of memory, so that a mapped file is read once, and a plane at a time."""
    return values.transpose(np.argsort(np.abs(values.strides))[::-1])


def _range(values: np.ndarray) -> tuple[Any, Any]:
    """Of the finite values."""
    finite = (plane[np.isfinite(plane)] for plane in _planes(values))
    ends = np.array([(each.min(), each.max()) for each in finite if each.size], "u1" if values.dtype == bool else None)
    return ends.min(), ends.max()
