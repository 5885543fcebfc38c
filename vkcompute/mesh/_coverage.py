"""How well a reconstructed surface covers its scan: its parts, the points' distances, and the patches left out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vkcompute.mesh._scan import NEIGHBORS, Scan
from vkcompute.mesh._types import Mesh
from vkcompute.operations import ChosenForm, Tunable, largest_binding, operation
from vkcompute.primitives.tree import LEAF, POINT_BYTES, Tree, curve_order
from vkcompute.runtime import Array, Device

_SMALL_PART = 0.05  # of the largest part's support, below which a part is debris
_NEAREST = 6  # vertices whose triangles a point is measured to; and points, itself included, that make it crowded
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
    def of(cls, mesh: Mesh[Array], scan: Scan, cell: float) -> "Parts":
        roots = _roots(mesh.faces, len(mesh.vertices))
        reach, order = float(scan.fit.radii.max()) + 2 * cell, curve_order(mesh.vertices, 3, rounds=1)
        distances, nearest = (each.numpy()[:, 0] for each in scan.tree.nearest(mesh.vertices, 1, reach, order))
        is_supported = distances < (0.75 * scan.fit.radii + 1.5 * cell)[nearest]
        support = np.bincount(roots, is_supported)
        return cls(roots, is_supported, (support < _SMALL_PART * support.max())[roots])


def _roots(triples: Array, count: int) -> np.ndarray:
    """For each of `count` things, the least one that rows of three join it to."""
    steps = triples.device.zeros(count, np.uint32)
    while True:
        roots, is_unfinished = _join(triples, steps)
        if not is_unfinished.numpy()[0]:
            return roots.numpy()


@operation("mesh/parts")
def _join(form: ChosenForm, triples: Array, steps: Array) -> tuple[Array, Array]:
    roots, is_unfinished = form.device.empty(len(steps), np.uint32), form.device.zeros(1, np.uint32)
    for count, is_joining in ((len(triples), 1), (len(steps), 0)):
        form.kernel()(count, triples, steps, roots, is_unfinished, count=count, is_joining=is_joining)
    return roots, is_unfinished


def distances_to(vertices: Array, faces: Array, points: np.ndarray, order: Array | None = None) -> np.ndarray:
    """From each point to a surface that marching cubes made. `order` is the points' along a curve, if it has all."""
    device = vertices.device
    if max(faces.nbytes, POINT_BYTES * (len(vertices) + LEAF)) > largest_binding(device):
        return np.minimum(*(distances_to(*half, points) for half in _halves(vertices, faces)))
    tree, found = Tree(vertices, 3, rounds=1), []
    step = min(_measure.form_on(device)["POINTS_AT_ONCE"], largest_binding(device) // (4 * _NEAREST))
    is_ordered = order is not None and len(order) == len(points) <= step
    for start in range(0, len(points), step):
        part = device.array(points[start : start + step])
        nearest = tree.nearest(part, min(_NEAREST, len(vertices)), order=order if is_ordered else None)[1]
        found.append(_measure(part, nearest, vertices, faces.view(np.uint32)).numpy())
    return np.concatenate(found)


@operation("mesh/surface_distances", POINTS_AT_ONCE=Tunable(1 << 20))
def _measure(form: ChosenForm, points: Array, nearest: Array, vertices: Array, corners: Array) -> Array:
    heads, links = form.device.zeros(len(vertices), np.uint32), form.device.empty(corners.size, np.uint32)
    form.kernel("mesh/corner_lists")(corners.size, corners, heads, links, count=corners.size)
    (count, k), distances = nearest.shape, form.device.empty(len(points), np.float32)
    form.kernel()(count, points, nearest.view(np.uint32), vertices, corners, heads, links, distances, count=count, k=k)
    return distances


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
    if len(far) < _FEWEST_IN_PATCH:
        return []
    tree = Tree(device.array(points[far]), 3)
    far = far[tree.twins().numpy() == np.arange(len(far))]
    if len(far) < len(tree.points):
        tree = Tree(device.array(points[far]), 3)
    gaps, neighbors = (each.numpy() for each in tree.nearest(tree.points, _NEAREST))
    is_crowded = gaps[:, -1] < _CROWDED * radius
    if len(far) >= 2 * NEIGHBORS:  # outliers that hug the surface trace it too, but with gaps wider than their distance
        is_crowded |= Scan(tree.points, None, tree).fit.is_coherent & (gaps[:, -1] < distances[far])
    crowded = neighbors[is_crowded]
    if len(crowded) < _FEWEST_IN_PATCH:
        return []
    roots = _roots(device.array(crowded[:, [0, 1, 2, 0, 3, 4, 0, 0, 5]].reshape(-1, 3)), len(far))
    is_patch = np.bincount(roots[crowded[:, 0]], minlength=len(far)) >= _FEWEST_IN_PATCH
    members = np.flatnonzero(is_patch[roots])
    members = members[np.argsort(roots[members], kind="stable")]
    groups = np.split(far[members], np.flatnonzero(np.diff(roots[members])) + 1) if len(members) else []
    return sorted(groups, key=len, reverse=True)
