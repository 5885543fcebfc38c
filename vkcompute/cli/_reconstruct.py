"""`vkcompute reconstruct`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from vkcompute import mesh
from vkcompute.base.arguments import Progress, option, real_numbers
from vkcompute.cli._meshing import MeshingRun, Preview, Target
from vkcompute.cli._shared import Decimal, Delimiter, Json, Names, OneDevice, SkipRows, takes
from vkcompute.cli._team import CommandTeam
from vkcompute.formats.meshes.surface import Surface
from vkcompute.mesh.reconstruction import check_resolution
from vkcompute.scaling.team import Team


def command(
    source: Annotated[Path, typer.Argument(metavar="CLOUD", help="PLY, OBJ, XYZ, CSV, PTS or .npy.")],
    target: Target,
    resolution: Annotated[int, takes("N", "Voxels along the longest side.")] = 256,
    method: Annotated[str, takes("M", "poisson, density or distance.")] = "poisson",
    level: Annotated[float | None, takes("L", "Of the method's field. Default: found from the points.")] = None,
    ignore_normals: Annotated[bool, typer.Option("--ignore-normals", help="Do not trust the file's normals.")] = False,
    keep_small_parts: Annotated[
        bool, typer.Option("--keep-small-parts", help="Keep separate parts under a twentieth of the largest.")
    ] = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = 0,
    names: Names = None,
    preview: Preview = None,
    device: OneDevice = None,
    json: Json = None,
) -> None:
    """Make a closed surface from scanned points, in their units.

    Points that are NaN or infinite are dropped and counted. The summary says how far the points lie from the surface,
    and a warning says where a patch of them is left out.

    \b
    Examples:
      vkcompute reconstruct scan.ply model.stl --preview model.png
      vkcompute reconstruct survey.csv rock.glb --resolution 128
    """
    results: list[mesh.Mesh] = []

    def compute(cloud: mesh.Cloud, step: Progress) -> Surface:
        options: dict[str, Any] = {"method": method, "level": level, "keep_small_parts": keep_small_parts}
        normals = None if ignore_normals else cloud.normals
        with meshing.notes.catching(mesh.OpenScanWarning, mesh.LeftOutWarning):
            result = mesh.reconstruct(
                cloud.points, resolution, normals=normals, progress=step, device=chosen, **options
            )
        results.append(result)
        return Surface.of(result.vertices, result.faces, result.normals)

    option(method, ("poisson", "density", "distance"), "--method")
    if level is not None:
        real_numbers(level, (), "--level")
    meshing, chosen = MeshingRun(source, target, json, preview), Team(device)[0]
    check_resolution(resolution, method, chosen)
    read = functools.partial(mesh.read_points, delimiter=delimiter, decimal=decimal, skip_rows=skip_rows, names=names)
    cloud, made = meshing.run(CommandTeam(chosen), read, compute)
    oriented = cloud.normals is not None and not ignore_normals
    summary = f"{len(cloud.points):,} points" + (" with normals" if oriented else "")
    (result,) = results
    if result.dropped_points:
        summary += f"; {result.dropped_points:,} dropped for NaN or infinity"
    distances = _statistics(np.asarray(result.point_distances))
    findings = [
        "distance from the points to the mesh: mean {mean:.3g}, median {median:.3g}, 99% within {p99:.3g}, "
        "greatest {max:.3g}".format(**distances)
    ]
    if result.dropped_parts:
        findings.append(f"small parts dropped: {result.dropped_parts:,} (--keep-small-parts keeps them)")
    meshing.report(
        made,
        summary,
        findings,
        points=len(cloud.points),
        dropped_points=result.dropped_points,
        dropped_parts=result.dropped_parts,
        point_distances=distances,
        normals=oriented,
        method=method,
        resolution=resolution,
        level=level,
    )
    meshing.draw(made, is_z_up=False)


def _statistics(distances: np.ndarray) -> dict[str, float]:
    finite = distances[np.isfinite(distances)].astype(np.float64)
    median, p99, greatest = np.quantile(finite, [0.5, 0.99, 1]).tolist()
    return {"mean": float((finite / len(finite)).sum()), "median": median, "p99": p99, "max": greatest}
