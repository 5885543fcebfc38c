"""From a scan to a surface."""

import math
import warnings
from typing import cast

import numpy as np

from vkcompute.base import wording
from vkcompute.base.arguments import Progress, option, positive_number, reporter, whole_number
from vkcompute.errors import ArgumentError
from vkcompute.formats.meshes.cloud import Cloud
from vkcompute.mesh import _poisson
from vkcompute.mesh._coverage import Parts, distances_to, patches_left_out
from vkcompute.mesh._fields import MOST_RESOLUTION, Layout, measure_distances
from vkcompute.mesh._local import FARTHEST, LocalPoints, in_the_world
from vkcompute.mesh._marching import marching_cubes
from vkcompute.mesh._scan import NEIGHBORS, Scan, cleaned, orient, without_strays
from vkcompute.mesh._types import LeftOutWarning, Mesh, OpenScanWarning
from vkcompute.mesh.points import Points, check_rows
from vkcompute.operations import beside, largest_binding, place
from vkcompute.primitives.fourier import quick_length
from vkcompute.primitives.scale import as_directions
from vkcompute.primitives.tree import LEAF, POINT_BYTES
from vkcompute.runtime import Array, ArrayInput, Device, DeviceLike

_METHODS = ("poisson", "density", "distance")
_LEAST_RESOLUTION = 16
_PADDING, _SPARE_CELLS = 0.04, 2  # at each side: a share of the longest, and cells beyond that
_BYTES_A_CELL = 36  # at the peak of a solve
_POINTS_A_FACE = 8  # kept, for each cell of a face of the grid
_FEWEST_KEPT = 50_000
_PATCHES_NAMED = 3
_MOST_MADE_UP, _MOST_OPEN, _MOST_ROUGH = 0.15, 0.25, 0.55  # past which a scan is not of a closed object


def reconstruct(
    points: ArrayInput | Cloud,
    resolution: int = 256,
    *,
    normals: ArrayInput | None = None,
    method: str = "poisson",
    level: float | None = None,
    keep_small_parts: bool = False,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Mesh[np.ndarray | Array]:
    """The closed surface that points of shape (N, 3) were scanned from, in their units.

    The grid has `resolution` cells along its longest side. Points may be noisy, and have holes, outliers and NaN among
    them. `normals` are used if they agree on a side. An `OpenScanWarning` says that the points enclose no object.

    Parts with under a twentieth of the largest one's scanned area are counted in `.dropped_parts` and left out, unless
    `keep_small_parts`. `.point_distances` has each point's distance from the surface, and a `LeftOutWarning` says where
    a patch of points is far from it.

    The methods "density" and "distance" wrap the points in a shell instead, which suits open sheets too. Its `level` is
    a share of the usual density at the points (0.25 by default), or a distance (by default enough to close their gaps).
    """
    if isinstance(points, Cloud):
        normals = points.normals if normals is None else normals
        points = points.points
    data, chosen = place(points, device, "reconstruct: points")
    check_rows(data, "reconstruct: points")
    resolution = check_resolution(resolution, method, chosen)
    if level is not None:
        if method == "poisson":
            raise ArgumentError("reconstruct: level applies to the methods density and distance; poisson finds its own")
        level = positive_number(level, "reconstruct: level")
    if normals is not None:
        check_rows(normals := beside(normals, data, chosen, "reconstruct: normals"), "reconstruct: normals")
        if len(normals) != len(data):
            raise ArgumentError(
                f"reconstruct: normals: expected one for each of {len(data):,} points, got {len(normals):,}"
            )
    step = reporter(progress, "reconstruct")

    step("cleaning the points", 0, 3)
    cloud = LocalPoints.of(np.asarray(data))
    scan, radius, order = _cleaned(cloud, normals, resolution, chosen)
    scan = without_strays(scan) if method == "poisson" and not keep_small_parts else scan
    box = np.array([[axis.min(), axis.max()] for axis in scan.host.T], np.float64).T
    step(f"making the field on {chosen.id}", 1, 3)
    if method == "poisson":
        _refuse_flat(scan)
        layout, sides = _layout(box, resolution, 0), orient(scan, box)
        field, level = _poisson.indicator(scan, sides, layout)
    elif method == "density":
        layout = _layout(box, resolution, scan.fit.radius)
        field, level = _poisson.density(scan, layout, level or 0.25)
    else:
        if level and level > FARTHEST * cloud.unit:
            raise ArgumentError(f"reconstruct: level: {level:g} is over {FARTHEST:g} times the size of the cloud")
        closing = max(0.6 * scan.fit.radius, 1.5 * _layout(box, resolution, 0).spacing[0])
        level = level / cloud.unit if level else closing
        layout = _layout(box, resolution, level)
        field = measure_distances(Points(scan.points), layout, level + 2 * layout.spacing[0])

    step("making the surface", 2, 3)
    inside = "below" if method == "distance" else "above"
    mesh = cast(Mesh[Array], marching_cubes(layout.grid(field), level, inside=inside))
    del field
    if not len(mesh.faces):
        advice = "they enclose nothing" if method == "poisson" else "try another level, or a higher resolution"
        raise ArgumentError(f"reconstruct: the method {method} finds no surface for these points: {advice}")
    cell, dropped_parts = layout.spacing[0], 0
    if method == "poisson":
        parts = Parts.of(mesh, scan, cell)
        _warn_if_open(1 - float(parts.is_supported[~parts.is_small].mean()), sides.openness, scan.fit.roughness)
        if parts.is_small.any() and not keep_small_parts:
            mesh, dropped_parts = _without(mesh, parts.is_small), len(np.unique(parts.roots[parts.is_small]))
    distances = distances_to(mesh.vertices, mesh.faces, cloud.offsets, order)
    if method == "poisson" and scan.fit.roughness <= _MOST_ROUGH:
        patches = patches_left_out(cloud.offsets, distances, cell, radius, chosen)
        _warn_if_left_out(patches, cloud, distances, cell, dropped_parts, keep_small_parts)
    return in_the_world(mesh, distances, dropped_parts, cloud, layout, data)


def _without(mesh: Mesh[Array], is_dropped: np.ndarray) -> Mesh[Array]:
    """The mesh without some whole parts, given by their vertices."""
    device, is_kept, faces = mesh.faces.device, ~is_dropped, mesh.faces.numpy()
    numbers = np.cumsum(is_kept, dtype=np.int32) - np.int32(1)
    vertices, normals = (device.array(np.asarray(each)[is_kept]) for each in (mesh.vertices, mesh.normals))
    return Mesh(vertices, device.array(numbers[faces[is_kept[faces[:, 0]]]]), normals)


def check_resolution(resolution: int, method: str, device: Device) -> int:
    """Refuse a grid that might not fit, whatever the shape of the scan."""
    option(method, _METHODS, "reconstruct: method")
    asked = whole_number(resolution, _LEAST_RESOLUTION, MOST_RESOLUTION, "reconstruct: resolution")
    limits, is_plain = device.limits, method == "distance"
    if is_plain:
        cells = min(limits.allocation_bytes // 4, limits.memory_bytes // 12)
    else:
        cells = min(largest_binding(device) // 8, limits.memory_bytes // _BYTES_A_CELL)
    if quick_length(asked) ** 3 > cells:
        most = max((size for size in range(0, asked, 16) if quick_length(max(size, 1)) ** 3 <= cells), default=0)
        nbytes = quick_length(asked) ** 3 * (4 if is_plain else 8)
        raise ArgumentError(
            f"reconstruct: resolution: {asked} needs grids of up to {wording.size(nbytes)}, and {device.id} has "
            f"room for a resolution of at most {most}"
        )
    return asked


def _cleaned(
    cloud: LocalPoints, normals: ArrayInput | None, resolution: int, device: Device
) -> tuple[Scan, float, Array]:
    """The cleaned scan, about the radius that a patch would have among all the points, and their order on a curve."""
    stride = math.ceil(len(cloud.offsets) / (largest_binding(device) // POINT_BYTES - LEAF))
    given = None if normals is None else device.array(as_directions(np.asarray(normals)[cloud.finite][::stride]))
    most = min(max(_POINTS_A_FACE * resolution**2, _FEWEST_KEPT), largest_binding(device) // (4 * NEIGHBORS))
    whole = Scan(device.array(cloud.offsets[::stride]), given)
    scan, radius = cleaned(whole, most)
    return scan, radius / stride**0.5, whole.tree.order


def _refuse_flat(scan: Scan) -> None:
    thin, narrow, long = np.sqrt(np.linalg.eigvalsh(np.cov(scan.host.T)).clip(0))
    blur = min(max(2 * scan.fit.noise, 1e-4 * long), 0.03 * long)
    if thin < blur:
        raise ArgumentError(
            f"reconstruct: points: they lie {'on a line' if narrow < blur else 'in a plane'}, "
            'and a flat cloud encloses nothing; the method "distance" wraps it as it is'
        )


def _layout(box: np.ndarray, resolution: int, reach: float) -> Layout:
    """Cubic cells, `resolution` of them along the longest side, and then more for a quick transform."""
    sides = box[1] - box[0]
    sides = sides + 2 * max(_PADDING * sides.max(), reach)
    cell = sides.max() / (resolution - 2 * _SPARE_CELLS)
    counts = (min(math.ceil(side / cell) + 2 * _SPARE_CELLS, resolution) for side in sides)
    return Layout.centred(box, tuple(map(quick_length, counts)), cell)


def _warn_if_open(made_up: float, openness: float, roughness: float) -> None:
    if roughness > _MOST_ROUGH:
        cause = "its points fill a volume, or are too few or too noisy to show a surface"
    elif made_up > _MOST_MADE_UP:
        cause = f"{made_up:.0%} of the surface is far from every point"
    elif openness > _MOST_OPEN:
        cause = "much of it is a sheet with no far side"
    else:
        return
    advice = 'the method "distance" wraps an open scan as it is'
    warnings.warn(f"the scan is not of a closed object: {cause}; {advice}", OpenScanWarning, stacklevel=3)


def _warn_if_left_out(
    patches: list[np.ndarray], cloud: LocalPoints, distances: np.ndarray, cell: float, dropped: int, keeps_parts: bool
) -> None:
    if not patches:
        return
    decimals = -math.floor(math.log10(cell * cloud.unit))
    places = []
    for patch in patches[:_PATCHES_NAMED]:
        middle = cloud.given[cloud.finite][patch].mean(axis=0, dtype=np.float64)
        where = ", ".join(f"{round(x, decimals) + 0.0:.12g}" for x in middle.tolist())
        farthest = float(distances[patch].max()) * cloud.unit
        places.append(f"{len(patch):,} points round ({where}), up to {farthest:.3g} away")
    if len(patches) > _PATCHES_NAMED:
        places.append(f"and {len(patches) - _PATCHES_NAMED:,} more")
    what = "a patch of the scan" if len(patches) == 1 else f"{len(patches):,} patches of the scan"
    advice = [f"a higher resolution keeps what is thinner than a cell ({cell * cloud.unit:.3g})"]
    if not keeps_parts:
        count = f" ({dropped:,} dropped)" if dropped else ""
        advice.insert(0, f"keep_small_parts=True (--keep-small-parts) keeps small separate parts{count}")
    warnings.warn(
        f"the surface leaves out {what}: {'; '.join(places)}. To mend it: {'; '.join(advice)}; "
        'the method "distance" wraps sheets and lines',
        LeftOutWarning,
        stacklevel=3,
    )
