"""From a scan to a surface."""

import math
import warnings
from typing import Any

import numpy as np

from vkcompute import _text
from vkcompute._arguments import Progress, option, positive_number, reporter, whole_number
from vkcompute.errors import ArgumentError
from vkcompute.mesh import _poisson
from vkcompute.mesh._fields import MOST_RESOLUTION, Layout, measure_distances
from vkcompute.mesh._formats import Cloud
from vkcompute.mesh._frame import Frame
from vkcompute.mesh._marching import marching_cubes
from vkcompute.mesh._points import Points, check_rows, is_wide, middle_of
from vkcompute.mesh._scan import NEIGHBORS, Scan, cleaned, orient, without_strays
from vkcompute.mesh._types import Mesh, OpenScanWarning
from vkcompute.primitives._fft import quick_length
from vkcompute.primitives._tree import LEAF, POINT_BYTES
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.placement import beside, place
from vkcompute.runtime.registry import DeviceLike
from vkcompute.runtime.shipped import kernel, largest_binding

_METHODS = ("poisson", "density", "distance")
_LEAST_RESOLUTION = 16
_PADDING, _SPARE_CELLS = 0.04, 2  # at each side: a share of the longest, and cells beyond that
_BYTES_A_CELL = 36  # at the peak of a solve
_POINTS_A_FACE = 8  # kept, for each cell of a face of the grid
_FEWEST_KEPT = 50_000
_FARTHEST = 1e12  # times the cloud's size; an outlier is brought in to there, so that its square is a float32
_SMALL_PART = 0.05  # of the largest part's support, below which a part is debris
_MOST_MADE_UP, _MOST_OPEN, _MOST_ROUGH = 0.15, 0.25, 0.55  # past which a scan is not of a closed object


def reconstruct(
    points: Any,
    resolution: int = 256,
    *,
    normals: Any = None,
    method: str = "poisson",
    level: float | None = None,
    progress: Progress | None = None,
    device: DeviceLike = None,
) -> Mesh:
    """The closed surface that points of shape (N, 3) were scanned from, in their units.

    The grid has `resolution` cells along its longest side. Points may be noisy, and have holes, outliers and NaN among
    them. `normals` are used if they agree on a side. An `OpenScanWarning` says that the points enclose no object.

    The methods "density" and "distance" wrap the points in a shell instead, which suits open sheets too. Its `level` is
    a share of the usual density at the points (0.25 by default), or a distance (by default enough to close their gaps).
    """
    if isinstance(points, Cloud):
        points, normals = points.points, points.normals if normals is None else normals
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
    scan, centre, unit, dropped = _prepared(np.asarray(data), normals, resolution, chosen)
    scan = without_strays(scan) if method == "poisson" else scan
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
        level = level / unit if level else max(0.6 * scan.fit.radius, 1.5 * _layout(box, resolution, 0).spacing[0])
        layout = _layout(box, resolution, level)
        field = measure_distances(Points(scan.points, np.zeros(3)), layout, level + 2 * layout.spacing[0])

    step("making the surface", 2, 3)
    mesh = marching_cubes(layout.grid(field), level, inside="below" if method == "distance" else "above")
    del field
    if not len(mesh.faces):
        advice = "they enclose nothing" if method == "poisson" else "try another level, or a higher resolution"
        raise ArgumentError(f"reconstruct: the method {method} finds no surface for these points: {advice}")
    vertices, faces, outwards = (array.numpy() for array in (mesh.vertices, mesh.faces, mesh.normals))
    if method == "poisson":
        kept, made_up = _supported_parts(mesh, scan, layout.spacing[0])
        _warn_if_open(made_up, sides.openness, scan.fit.roughness)
        if not kept.all():
            numbers = np.cumsum(kept, dtype=np.int32) - np.int32(1)
            vertices, faces, outwards = vertices[kept], numbers[faces[kept[faces[:, 0]]]], outwards[kept]
    vertices = vertices * np.float64(unit) + centre
    frame = Frame(np.diag(layout.spacing * unit), layout.origin * unit + centre)
    if isinstance(data, Array):
        if frame.is_far(layout.shape):
            raise ArgumentError(
                "reconstruct: points: they are too far from the origin for vertices of float32; "
                "centre them, or give them as a NumPy array"
            )
        on_device = [chosen.array(host) for host in (vertices.astype(np.float32), faces, outwards)]
        return Mesh(on_device[0], on_device[1], on_device[2], dropped_points=dropped)
    is_narrow = not is_wide(data) and not frame.is_far(layout.shape, 0)
    return Mesh(vertices.astype(np.float32) if is_narrow else vertices, faces, outwards, dropped_points=dropped)


def check_resolution(resolution: Any, method: str, device: Device) -> int:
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
            f"reconstruct: resolution: {asked} needs grids of up to {_text.size(nbytes)}, and {device.id} has room for "
            f"a resolution of at most {most}"
        )
    return asked


def _prepared(points: np.ndarray, normals: Any, resolution: int, device: Device) -> tuple[Scan, np.ndarray, float, int]:
    """The cleaned scan, the centre and unit of its coordinates, and the count of points that were not finite."""
    finite = np.isfinite(points).all(axis=1) if not np.isfinite(points).all() else slice(None)
    kept = points[finite]
    if len(kept) < 2 * NEIGHBORS:
        also = f", and {len(points) - len(kept):,} that are not finite" if len(kept) < len(points) else ""
        raise ArgumentError(f"reconstruct: points: a surface needs at least {2 * NEIGHBORS}, got {len(kept)}{also}")
    every = slice(None, None, math.ceil(len(kept) / (largest_binding(device) // POINT_BYTES - LEAF)))
    centre = middle_of(kept)
    offsets = kept[every] - centre
    sizes = np.abs(offsets[:: len(offsets) // 1000 + 1]).max(axis=1)
    unit = float(2.0 ** np.frexp(np.median(sizes[sizes > 0]) if sizes.any() else np.abs(offsets).max())[1])
    local = device.array((offsets / unit).clip(-_FARTHEST, _FARTHEST).astype(np.float32))
    given = None if normals is None else device.array(np.asarray(normals, np.float32)[finite][every])
    most = min(max(_POINTS_A_FACE * resolution**2, _FEWEST_KEPT), largest_binding(device) // (4 * NEIGHBORS))
    scan = cleaned(local, given, most)
    return scan, centre, unit, len(points) - len(kept)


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


def _supported_parts(mesh: Mesh, scan: Scan, cell: float) -> tuple[np.ndarray, float]:
    """Which vertices belong to a part that much of the scan lies on, and the share of those that are far from it."""
    device, count = scan.device, len(mesh.vertices)
    steps, roots = device.zeros(count, np.uint32), device.empty(count, np.uint32)
    for size, is_joining in ((len(mesh.faces), 1), (count, 0)):
        kernel(device, "mesh/parts")(size, mesh.faces, steps, roots, count=size, is_joining=is_joining)
    distances, nearest = scan.tree.nearest(mesh.vertices, 1, float(scan.fit.radii.max()) + 2 * cell)
    is_supported = distances.numpy()[:, 0] < 0.75 * scan.fit.radii[nearest.numpy()[:, 0]] + 1.5 * cell
    parts = roots.numpy()
    support = np.bincount(parts, is_supported)
    kept = (support >= _SMALL_PART * support.max())[parts]
    return kept, 1 - float(is_supported[kept].mean())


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
