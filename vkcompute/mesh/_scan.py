"""Making sense of a scan: cleaning its points, fitting a plane at each, and finding which side is outside."""

import functools
from typing import NamedTuple

import numpy as np

from vkcompute.errors import ArgumentError
from vkcompute.operations import ChosenForm, operation
from vkcompute.primitives.rows import gather
from vkcompute.primitives.tree import Tree
from vkcompute.runtime import Array

NEIGHBORS = 20  # of a patch, the point itself included
_THINNING, _AVERAGED = 3, 6  # one point is kept of so many, as the mean of so many
_ROUGH = 0.4  # a patch's thickness over its width, past which noise hides its plane
_NARROW = 0.2  # a patch's width over its radius, below which it has no plane; a disc has a half
_SMOOTH, _STRAIGHT = 0.25, 0.05  # the same two ratios, under which a patch is surely a surface, or a line
_FEWEST_THINNED, _FEWEST_ON_LINES = 6000, 900
_CORE, _GAP = 0.02, 0.2  # the share of points at each end that is not the core; and a gap, over the core's size
_SPARSE, _ISOLATED = 2.5, 12  # times the median radius of a patch
_VIEWS, _LARGEST_PICTURE = 64, 256
_GLIMPSE = 0.15  # of a free view. Less may be through a hole, or a gap between discs, and so of the wrong side.
_JUDGED_PAIRS, _LEVEL = 10_000, 0.25  # of neighbours, to judge given normals by; the sine of a slope that is level
_ROUNDS, _MOST_BATCHES = 16, 32  # of agreeing: between looks at who is undecided, and of those


class Scan:
    """Distinct points with a patch each. `given` has the normals, of any length, that the scan came with."""

    def __init__(self, points: Array, given: Array | None, tree: Tree | None = None) -> None:
        if len(points) < 2 * NEIGHBORS:
            raise ArgumentError(
                f"reconstruct: points: a surface needs at least {2 * NEIGHBORS} distinct points that are not outliers, "
                f"got {len(points)}"
            )
        self.device, self.points, self.given, self.tree = points.device, points, given, tree or Tree(points, 3)

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def host(self) -> np.ndarray:
        return self.points.numpy()

    @functools.cached_property
    def neighbors(self) -> Array:
        return self.tree.nearest(self.points, NEIGHBORS)[1]

    @functools.cached_property
    def fit(self) -> "Fit":
        patches, fits = _patches(self.points, self.neighbors)
        thickness, width, offset, radii = np.ascontiguousarray(fits.numpy().T)
        roughness = thickness / np.maximum(width, 1e-6 * radii)
        radius, noise, rough = (float(np.median(each)) for each in (radii, thickness, roughness))
        is_off_plane = offset > np.maximum(0.5 * radii, 4 * noise)
        is_adrift = (radii > _SPARSE * radius) & (roughness > _ROUGH / 2)
        is_outlier = is_off_plane | is_adrift | (radii > _ISOLATED * radius)
        is_stringy = bool(np.quantile(width / radii, 0.25) < _NARROW)
        is_coherent = (roughness < _SMOOTH) | (width < _STRAIGHT * radii)
        return Fit(patches, radii, radius, noise, rough, is_stringy, is_outlier, is_coherent)

    def keeping(self, keep: np.ndarray) -> "Scan":
        if keep.all():
            return self
        kept = self.device.array(np.flatnonzero(keep).astype(np.uint32))
        return Scan(gather(self.points, kept), None if self.given is None else gather(self.given, kept))

    def distinct(self) -> "Scan":
        return self.keeping(self.tree.twins().numpy() == np.arange(len(self)))

    def thinned(self) -> "Scan":
        """Fewer points, evenly along the tree's curve, each the mean of some neighbours and so less noisy."""
        chosen = gather(self.tree.order, self.device.array(np.arange(0, len(self), _THINNING, dtype=np.uint32)))
        neighbors = self.tree.nearest(gather(self.points, chosen), _AVERAGED)[1]
        means = means_of(self.points, neighbors)
        return Scan(means, None if self.given is None else gather(self.given, chosen)).distinct()


class Fit(NamedTuple):
    patches: Array  # see shaders/mesh/scan_patches.comp
    radii: np.ndarray
    radius: float  # this and the next two are medians
    noise: float
    roughness: float
    is_stringy: bool  # many patches are pieces of one line of the scan
    is_outlier: np.ndarray
    is_coherent: np.ndarray  # whether the point's neighbours lie on a surface or a line, as scattered points do not


class Sides(NamedTuple):
    patches: Array
    opinions: Array  # see shaders/mesh/scan_agree.comp
    weights: np.ndarray  # each point's share of the surface whose side is known
    openness: float  # near 0 for a closed object, and 1 for a sheet


@operation("mesh/scan_patches")
def _patches(form: ChosenForm, points: Array, neighbors: Array) -> tuple[Array, Array]:
    patches, fits = (form.device.empty((len(points), 4), np.float32) for _ in range(2))
    form.kernel()(len(points), points, neighbors, patches, fits, count=len(points), k=NEIGHBORS)
    return patches, fits


@operation("mesh/scan_means")
def means_of(form: ChosenForm, values: Array, neighbors: Array) -> Array:
    """The mean of the values, or rows of them, that each row of `neighbors` names."""
    count, k = neighbors.shape
    means = values.device.empty((count, *values.shape[1:]), np.float32)
    form.kernel()(means.size, values, neighbors, means, count=count, columns=means.size // count, k=k)
    return means


def cleaned(scan: Scan, most: int) -> tuple[Scan, float]:
    """At most `most` points, with no outliers, and far enough apart for their planes to show through the noise.

    Also gives about the radius that a patch would have among all the points.
    """
    scan = scan.distinct()
    distinct = len(scan)
    while len(scan) > most or (scan.fit.is_stringy and len(scan) >= _FEWEST_ON_LINES):
        scan = scan.thinned()
    radius = scan.fit.radius * (len(scan) / distinct) ** 0.5
    scan = scan.keeping(~scan.fit.is_outlier)
    while scan.fit.roughness > _ROUGH and len(scan) >= _FEWEST_THINNED:
        scan = scan.thinned()
    return scan.keeping(~scan.fit.is_outlier), radius  # those that other outliers shielded


def without_strays(scan: Scan) -> Scan:
    """A clump far from the rest is no outlier to its own points, and would stretch the grid over empty space."""
    ordered, first = np.sort(scan.host.T), int(_CORE * len(scan))
    widest = max(_GAP * (ordered[:, -1 - first] - ordered[:, first]).max(), 3 * scan.fit.radius)
    keep = np.ones(len(scan), bool)
    for along, values in zip(scan.host.T, ordered, strict=True):
        gaps = np.flatnonzero(np.diff(values) > widest) + 1
        low, high = gaps[gaps <= first].max(initial=0), gaps[gaps >= len(scan) - first].min(initial=len(scan))
        keep &= (values[low] <= along) & (along <= values[high - 1])
    return scan.keeping(keep)


def orient(scan: Scan, box: np.ndarray) -> Sides:
    """Outside is where the given normals point if neighbours agree on it, and else the side that can be seen from afar.
    Points that are hidden from every view take their neighbours' word."""
    device, patches, planes = scan.device, scan.fit.patches, scan.fit.patches.numpy()
    areas, two_sided = scan.fit.radii.astype(np.float64) ** 2, 0.0
    if (given := _trusted_normals(scan, planes)) is None:
        seen = _seen(scan.points, patches, box, scan.fit.radius, scan.fit.noise).numpy()
        evidence = seen[:, 0] - seen[:, 1]
        evidence[np.abs(evidence) < _GLIMPSE] = 0
        two_sided = areas @ (seen.min(axis=1) > 0.5) / areas.sum()
        if two_sided > 0.5:  # a sheet, such as terrain: outside is the side that faces up
            across = np.linalg.eigh(np.cov(scan.host.T))[1][:, 0]
            evidence = (planes[:, :3] @ (across if across[2] > 0 else -across)).astype(np.float32) ** 3
    else:
        evidence = np.where(given.any(axis=1), 2, 0).astype(np.float32)
        planes[:, :3] = np.where(evidence[:, None], given, planes[:, :3])
        if areas * evidence @ np.einsum("ij,ij->i", planes[:, :3], scan.host - scan.host.mean(axis=0)) < 0:
            evidence = -evidence  # they enclose a negative volume
        patches = device.array(planes)
    opinions, on_host = _agreed(scan, patches, device.array(evidence))
    signed = areas * on_host
    imbalance = np.linalg.norm(signed @ planes[:, :3]) / areas.sum()  # a closed surface's normals sum to 0
    return Sides(patches, opinions, np.abs(signed), max(two_sided, float(imbalance)))


def _agreed(scan: Scan, patches: Array, evidence: Array) -> tuple[Array, np.ndarray]:
    """Opinions, here and on the host. They spread by a neighbourhood a round, for as long as they reach new points."""
    opinions, undecided = evidence, len(scan) + 1
    for _ in range(_MOST_BATCHES):
        opinions = _agree((scan.points, patches, scan.neighbors, evidence), opinions, scan.fit.noise)
        on_host = opinions.numpy()
        before, undecided = undecided, int(np.count_nonzero(np.abs(on_host) < 0.5))
        if before - undecided <= len(scan) // 2000:
            break
    return opinions, on_host


@operation("mesh/scan_agree")
def _agree(form: ChosenForm, inputs: tuple[Array, ...], opinions: Array, noise: float) -> Array:
    for _ in range(_ROUNDS):
        revised = form.device.empty(len(opinions), np.float32)
        form.kernel()(len(opinions), *inputs, opinions, revised, count=len(opinions), k=NEIGHBORS, noise=noise)
        opinions = revised
    return opinions


def _trusted_normals(scan: Scan, planes: np.ndarray) -> np.ndarray | None:
    """The given normals at unit length, and zeros for unusable ones, unless they point to either side at random."""
    if scan.given is None:
        return None
    with np.errstate(all="ignore"):
        normals = scan.given.numpy()
        normals = np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True), posinf=0, neginf=0)
    order = scan.tree.order.numpy()
    first, second = (each[:: len(scan) // _JUDGED_PAIRS + 1] for each in (order[:-1], order[1:]))
    gaps = scan.host[second] - scan.host[first]
    # Neighbours across a thin wall rightly differ, so only those that lie in each other's plane are compared.
    is_level = np.abs(np.einsum("ij,ij->i", gaps, normals[first])) < _LEVEL * np.linalg.norm(gaps, axis=1)
    cosines = np.einsum("ij,ij->i", normals[first], normals[second])[is_level]
    fitting = np.abs(np.einsum("ij,ij->i", normals, planes[:, :3]))
    if not cosines.any() or np.sign(cosines[cosines != 0]).mean() < 0.7 or np.median(fitting[fitting > 0]) < 0.7:
        return None
    return normals


@functools.cache
def _views() -> np.ndarray:
    """Directions on Fibonacci's spiral round the sphere, each after two axes across it."""
    heights, angles = (np.arange(_VIEWS) + 0.5) * 2 / _VIEWS - 1, np.arange(_VIEWS) * np.pi * (3 - 5**0.5)
    right = np.column_stack([-np.sin(angles), np.cos(angles), np.zeros(_VIEWS)])
    out = np.column_stack([*np.sqrt(1 - heights**2) * [np.cos(angles), np.sin(angles)], heights])
    return np.pad(np.stack([right, np.cross(out, right), out], axis=1), [(0, 0), (0, 0), (0, 1)]).astype(np.float32)


@operation("mesh/scan_seen")
def _seen(form: ChosenForm, points: Array, patches: Array, box: np.ndarray, radius: float, noise: float) -> Array:
    device, count, across = form.device, len(points), np.linalg.norm(box[1] - box[0]) + radius
    side = min(int(4 * across / radius), _LARGEST_PICTURE)
    constants = {"centre": box.mean(axis=0), "scale": side / across, "count": count, "view_count": _VIEWS}
    constants |= {"side": side, "tolerance": 0.5 + 3 * noise * side / across}
    inputs = points, patches, device.array(_views()), device.zeros((_VIEWS, side, side), np.uint32)
    form.kernel("mesh/scan_depths")((count, _VIEWS), *inputs, **constants)
    form.kernel()(count, *inputs, seen := device.empty((count, 2), np.float32), **constants)
    return seen
