"""How well a reconstructed surface covers its scan: its parts, the points' distances, and the patches left out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.mesh._scan import NEIGHBORS, Scan
from vkcompute.mesh._types import Mesh
from vkcompute.operations.shipped import kernel, largest_binding
from vkcompute.primitives._tree import LEAF, POINT_BYTES, Tree
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device

_SMALL_PART = 0.05  # of the largest part's support, below which a part is debris
_NEAREST = 6  # vertices whose triangles a point is measured to; and points, itself included, that make it crowded
_POINTS_AT_ONCE = 1 << 20
# A point is left out if it is farther from the surface than so many cells, and than so many times the first quartile
# of all distances. For normal noise the latter is four standard deviations.
_FAR_CELLS, _FAR_QUARTILES = 1.5, 12.5
_CROWDED = 1.25  # times the radius that holds 20 points of the scan
_FEWEST_IN_PATCH = 12


class Parts(NamedTuple):
    """The connected parts of a surface. Each array has a value for each vertex."""

    roots: np.ndarray  # the least vertex of its part
    is_supported: np.ndarray  # whether points of the scan are near
    is_small: np.ndarray  # whether little of the scan lies on its part

    @classmethod
    def of(cls, mesh: Mesh, scan: Scan, cell: float) -> "Parts":
        roots = _roots(mesh.faces, len(mesh.vertices))
        distances, nearest = scan.tree.nearest(mesh.vertices, 1, float(scan.fit.radii.max()) + 2 * cell)
        is_supported = distances.numpy()[:, 0] < 0.75 * scan.fit.radii[nearest.numpy()[:, 0]] + 1.5 * cell
        support = np.bincount(roots, is_supported)
        return cls(roots, is_supported, (support < _SMALL_PART * support.max())[roots])


def _roots(triples: Array, count: int) -> np.ndarray:
    """For each of `count` things, the least one that rows of three join it to."""
    device = triples.device
    steps, roots = device.zeros(count, np.uint32), device.empty(count, np.uint32)
    for size, is_joining in ((len(triples), 1), (count, 0)):
        while True:
            unfinished = device.zeros(1, np.uint32)
            kernel(device, "mesh/parts")(size, triples, steps, roots, unfinished, count=size, is_joining=is_joining)
            if not unfinished.numpy()[0]:
                break
    return roots.numpy()


def distances_to(vertices: Array, faces: Array, points: np.ndarray) -> np.ndarray:
    """From each point to a surface that marching cubes made."""
    device, corners = vertices.device, faces.view(np.uint32)
    if max(faces.nbytes, POINT_BYTES * (len(vertices) + LEAF)) > largest_binding(device):
        return np.minimum(*(distances_to(*half, points) for half in _halves(vertices, faces)))
    heads, links = device.zeros(len(vertices), np.uint32), device.empty(faces.size, np.uint32)
    kernel(device, "mesh/corner_lists")(faces.size, corners, heads, links, count=faces.size)
    tree, found = Tree(vertices, 3), []
    step, k = min(_POINTS_AT_ONCE, largest_binding(device) // (4 * _NEAREST)), min(_NEAREST, len(vertices))
    for start in range(0, len(points), step):
        part = device.array(points[start : start + step])
        nearest, distances = tree.nearest(part, k)[1].view(np.uint32), device.empty(len(part), np.float32)
        run = kernel(device, "mesh/surface_distances")
        run(len(part), part, nearest, vertices, corners, heads, links, distances, count=len(part), k=k)
        found.append(distances.numpy())
    return np.concatenate(found)


def _halves(vertices: Array, faces: Array) -> Iterator[tuple[Array, Array]]:
    """Each half of the faces, after the vertices that it uses."""
    for half in np.array_split(faces.numpy(), 2):
        used, numbers = np.unique(half, return_inverse=True)
        yield faces.device.array(vertices.numpy()[used]), faces.device.array(numbers.reshape(-1, 3).astype(np.int32))


def patches_left_out(
    points: np.ndarray, distances: np.ndarray, cell: float, radius: float, device: Device
) -> list[np.ndarray]:
    """The indices of each group of points that are far from the surface and close together, the largest group first.

    `radius` holds 20 points where the scan has its usual density. Scattered outliers are much sparser than that. So may
    a part be that was scanned from farther away, but its points lie on a surface of their own.
    """
    quartile = np.quantile(distances[:: len(distances) // 10_000 + 1], 0.25)
    far = np.flatnonzero(distances > max(_FAR_CELLS * cell, _FAR_QUARTILES * quartile))
    far = far[:: len(far) // (largest_binding(device) // (4 * NEIGHBORS)) + 1]
    if len(far) >= _FEWEST_IN_PATCH:
        far = far[Tree(device.array(points[far]), 3).twins().numpy() == np.arange(len(far))]
    if len(far) < _FEWEST_IN_PATCH:
        return []
    places = device.array(points[far])
    gaps, neighbors = (each.numpy() for each in Tree(places, 3).nearest(places, _NEAREST))
    is_crowded = gaps[:, -1] < _CROWDED * radius
    if len(far) >= 2 * NEIGHBORS:  # outliers that hug the surface trace it too, but with gaps wider than their distance
        is_crowded |= Scan(places, None).fit.is_coherent & (gaps[:, -1] < distances[far])
    crowded = neighbors[is_crowded]
    if not len(crowded):
        return []
    roots = _roots(device.array(crowded[:, [0, 1, 2, 0, 3, 4, 0, 0, 5]].reshape(-1, 3)), len(far))
    is_patch = np.bincount(roots[crowded[:, 0]], minlength=len(far)) >= _FEWEST_IN_PATCH
    members = np.flatnonzero(is_patch[roots])
    members = members[np.argsort(roots[members], kind="stable")]
    groups = np.split(far[members], np.flatnonzero(np.diff(roots[members])) + 1) if len(members) else []
    return sorted(groups, key=len, reverse=True)
