"""`vkcompute isosurface`."""

import collections
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from vkcompute.base.arguments import Progress, option, real_numbers
from vkcompute.cli import _values
from vkcompute.cli._meshing import MeshingRun, Preview, Target
from vkcompute.cli._shared import Json, takes
from vkcompute.cli._team import CommandTeam, Scheduler, SharingDevices, open_team
from vkcompute.errors import FormatError
from vkcompute.formats.meshes.surface import Surface
from vkcompute.formats.volumes.volume import Stored
from vkcompute.mesh.frame import Frame
from vkcompute.mesh.host import HostMarcher, Keep
from vkcompute.mesh.io import planes_of, stored_volume
from vkcompute.mesh.planes import Planes
from vkcompute.mesh.spool import Spool
from vkcompute.scaling.workers import Task

_SLABS_A_WORKER, _FEWEST_PLANES = 4, 4


def command(
    source: Annotated[
        Path, typer.Argument(metavar="VOLUME", help="NIfTI, NRRD, .npy, a TIFF stack or a folder of TIFF slices.")
    ],
    target: Target,
    level: Annotated[float, takes("L", "The value that the surface follows.")],
    inside: Annotated[str, takes("SIDE", "Whether the object's values are above or below the level.")] = "above",
    closed: Annotated[bool, typer.Option("--closed", help="Cap the surface at the volume's border.")] = False,
    spacing: Annotated[str | None, takes("A,B,C", "A voxel's size along each axis. Default: the file's.")] = None,
    preview: Preview = None,
    device: SharingDevices = None,
    scheduler: Scheduler = None,
    json: Json = None,
) -> None:
    """Make the surface where a volume has a given value.

    The file's spacing and orientation are honoured. Cells that touch NaN are skipped and counted.

    \b
    Examples:
      vkcompute isosurface head.nii.gz skull.stl --level 300 --closed --preview skull.png
      vkcompute isosurface slices/ cell.glb --level 80 --spacing 0.2,0.2,1
      vkcompute isosurface rock.npy pores.ply --level 90 --device all
    """

    def read(path: Path) -> Stored:
        volume = stored_volume(path)
        if not any(np.isfinite(block).any() for block in planes_of(volume).scan()):
            raise FormatError(f"{path}: has no values but NaN or infinity")
        return volume._replace(affine=volume.affine * [*sizes / _spacing(volume.affine), 1]) if sizes else volume

    def compute(volume: Stored, step: Progress) -> Surface:
        frame = Frame.of(1, 0, volume.affine)
        marcher = HostMarcher.of(volume.values, level, side, frame, closed, volume.scaling)
        with spool.filling() as keep:
            _march(dataclasses.replace(marcher, is_frugal=True), team, keep, step)
        return spool.surface()

    side = (1.0, -1.0)[option(inside, ("above", "below"), "--inside")]
    real_numbers(level, (), "--level")
    sizes = None if spacing is None else _values.spacing(spacing)
    meshing, spool = MeshingRun(source, target, json, preview), Spool(target)
    with open_team(device, scheduler) as team:
        volume, made = meshing.run(team, read, compute)
        if closed or not made.triangles:
            low, high = _range(planes_of(volume), level if made.triangles else math.nan)
            data = f"the data runs from {low!s} to {high!s}" if low < high else f"every value is {low!s}"
            if not made.triangles or not float(low) <= level <= float(high):
                what = "only the volume's border" if made.triangles else "empty"
                meshing.notes.append(f"the mesh is {what}: no surface lies at --level {level:.15g}; {data}")
        shape, voxel, skipped = volume.values.shape, _spacing(volume.affine).tolist(), spool.skipped_cells
        summary = f"{'×'.join(map(str, shape))} voxels of {volume.dtype}"
        summary += f", each {'×'.join(f'{x:.4g}' for x in voxel)}"
        if skipped:
            summary += f"; {skipped:,} cells skipped for NaN"
        meshing.report(made, summary, shape=shape, spacing=voxel, skipped_cells=skipped, level=level, **team.fields)
        meshing.draw(made, is_z_up=True)


def _march(marcher: HostMarcher, team: CommandTeam, keep: Keep, step: Progress) -> None:
    if not team.scheduler:
        marcher.run(team.device, keep, step)
        return
    count, done = len(marcher.planes), 0
    todo = [(range(count), team.piece_size(count, _SLABS_A_WORKER, _FEWEST_PLANES))]  # planes, and the most in a slab
    sent: collections.deque[range] = collections.deque()

    def tasks(spans: list[tuple[range, int]]) -> Iterator[Task]:
        for core, samples in (slab for span in spans for slab in marcher.slabs(*span)):
            sent.append(core)
            yield len(core), (core, np.asarray(samples))

    def report(_: int) -> None:
        step(f"marching on {team.name}", done, count)

    while todo:  # A worker stops where its surface grows large. The rest goes out again, in slabs as thin as it made.
        made, todo = team.map(marcher.remote(team.device), tasks(todo), report), []
        for parts in made:
            core, end = sent.popleft(), parts[-1][0].stop
            if end < core.stop:
                todo.append((range(end, core.stop), end - core.start))
            done += end - core.start
            while parts:
                planes, part = parts.pop()
                keep(planes.start, part)


def _spacing(affine: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(affine[:3, :3], axis=0)


def _range(planes: Planes, level: float) -> tuple[Any, Any]:
    """Of the finite values, or of the first of them that have the level between them."""
    ends: list[Any] = []
    for block in planes.scan():
        finite = block[np.isfinite(block)] if block.dtype.kind == "f" else block
        if finite.size:
            ends += finite.min(), finite.max()
            ends = [min(ends), max(ends)]
            if float(ends[0]) <= level <= float(ends[1]):
                break
    return tuple(np.array(ends, "u1" if planes.dtype == bool else None))
