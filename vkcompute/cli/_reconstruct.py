"""`vkcompute reconstruct`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from vkcompute._arguments import Progress, option, real_numbers
from vkcompute.cli._crew import Crew
from vkcompute.cli._meshing import Job, Preview, Target
from vkcompute.cli._shared import Json, OneDevice, notes_of
from vkcompute.runtime.team import Team


def command(
    source: Annotated[Path, typer.Argument(metavar="CLOUD", help="PLY, OBJ, XYZ, CSV, PTS or .npy.")],
    target: Target,
    resolution: Annotated[int, typer.Option(metavar="N", help="Voxels along the longest side.")] = 256,
    method: Annotated[str, typer.Option(metavar="M", help="poisson, density or distance.")] = "poisson",
    level: Annotated[
        float | None, typer.Option(metavar="L", help="Of the method's field. Default: found from the points.")
    ] = None,
    ignore_normals: Annotated[bool, typer.Option("--ignore-normals", help="Do not trust the file's normals.")] = False,
    preview: Preview = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Make a closed surface from scanned points, in their units.

    Points that are NaN or infinite are dropped and counted.

    \b
    Examples:
      vkcompute reconstruct scan.ply model.stl --preview model.png
      vkcompute reconstruct survey.csv rock.glb --resolution 128
    """
    from vkcompute import mesh
    from vkcompute.mesh._formats.surface import Surface
    from vkcompute.mesh._reconstruct import check_resolution

    dropped = 0

    def compute(cloud: mesh.Cloud, step: Progress) -> Surface:
        nonlocal dropped
        where: dict[str, Any] = {"progress": step, "device": chosen}
        normals = None if ignore_normals else cloud.normals
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", mesh.OpenScanWarning)
            made = mesh.reconstruct(cloud.points, resolution, normals=normals, method=method, level=level, **where)
        job.notes += notes_of(caught)
        dropped = made.dropped_points
        return Surface.of(made)

    option(method, ("poisson", "density", "distance"), "--method")
    if level is not None:
        real_numbers(level, (), "--level")
    job, chosen = Job(source, target, json, preview), Team(device)[0]
    check_resolution(resolution, method, chosen)
    cloud, made = job.run(Crew(chosen), mesh.read_points, compute)
    oriented = cloud.normals is not None and not ignore_normals
    summary = f"{len(cloud.points):,} points" + " with normals" * oriented
    if dropped:
        summary += f"; {dropped:,} dropped for NaN or infinity"
    job.report(
        made,
        summary,
        points=len(cloud.points),
        dropped_points=dropped,
        normals=oriented,
        method=method,
        resolution=resolution,
        level=level,
    )
    job.draw(made, is_z_up=False)
