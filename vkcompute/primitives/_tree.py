"""A search tree over points: their order along a Hilbert curve, and boxes round ever larger runs of them."""

import numpy as np

from vkcompute.primitives._scan import scan
from vkcompute.primitives._sort import sort_pairs
from vkcompute.runtime.array import Array
from vkcompute.runtime.shipped import cuts_loops, kernel

LEAF = 8
POINT_BYTES = 16  # in the largest of the tree's arrays
_FEW_POINTS = 1024  # so few are searched quickly in any order
# lavapipe 22.3 ends a shader's loops after 65,535 turns in all. A search that opens every leaf of a branch of this
# size stays within that, and a target at the centre of a sphere of points does open them all.
_LAVAPIPE_LEAVES = 2048
_LAVAPIPE_HEAP_LEAVES = 256  # where keeping a neighbour is a loop too
_SORTED_LIST = 32  # the most neighbours that knn.comp keeps without a heap
_TARGETS_A_LAUNCH = 1 << 20


def located(points: Array, centre: np.ndarray, exponent: int = 0) -> Array:
    """`(points - centre) * 2**exponent` with remainders, for either float, and a centre that float32 then holds."""
    count, axes = points.shape
    result = points.device.empty((count, 2 * axes), np.float32)
    constants = {"centre": np.resize(np.ldexp(centre, exponent), 3), "is_double": int(points.dtype == np.float64)}
    run = kernel(points.device, "primitives/locate")
    run(points.size, points._words(), result, exponent=exponent, count=count, axes=axes, **constants)
    return result


def curve_order(points: Array, axes: int, rounds: int) -> Array:
    """The indices of points along a curve. Each round after the first orders the points that the last could not tell
    apart, within a box of their own, so that neither a far outlier nor a tight cluster leaves a crowd in no order."""
    device, (count, width) = points.device, points.shape
    keys = order = starts = device.empty(0, np.uint32)
    for number in range(rounds if count > _FEW_POINTS else 1):
        if number:
            kernel(device, "primitives/curve_runs")(count, keys, starts := device.empty(count, np.uint32), count=count)
            starts = scan(starts, "max")
        records, keys = device.zeros(count + 8, np.uint32), device.empty(count, np.uint32)
        constants = {"count": count, "axes": axes, "width": width, "is_first": int(not number)}
        constants["spare_bits"] = 32 - count.bit_length()
        kernel(device, "primitives/curve_boxes")(count, points, order, starts, records, **constants)
        kernel(device, "primitives/curve_keys")(count, points, order, starts, records, keys, **constants)
        keys, order = sort_pairs(keys, order if number else None)
        order = order.view(np.uint32)
    return order


def join_boxes(boxes: Array) -> None:
    """Fill in a pyramid of boxes from its bottom row. Box i, of two rows, is round boxes 2i and 2i + 1."""
    join, nodes = kernel(boxes.device, "primitives/tree_boxes"), len(boxes) // 4
    unread = boxes.device.empty((0, 4), np.uint32)
    while levels := min(3, nodes.bit_length() - 1):
        nodes >>= levels
        join(nodes, unread, boxes, count=0, nodes=nodes, levels=levels)


class Tree:
    """`points` is float32 with `axes` columns, or with twice as many: each point, and then its remainder."""

    def __init__(self, points: Array, axes: int) -> None:
        device, (count, width) = points.device, points.shape
        self.points, self._axes, self._wide = points, axes, width > axes
        self.order = curve_order(points, axes, 3)
        places = -(-count // LEAF) * LEAF
        self.leaves = 1 << (places // LEAF - 1).bit_length()
        self.sorted = device.empty((places, 4), np.uint32)
        self._remainders = device.empty((places if self._wide else 0, 4), np.float32)
        lay_out = kernel(device, "primitives/tree_points")
        lay_out(places, points, self.order, self.sorted, self._remainders, count=count, axes=axes, width=width)
        self.boxes = device.empty((4 * self.leaves, 4), np.uint32)
        join = kernel(device, "primitives/tree_boxes")
        join(self.leaves, self.sorted, self.boxes, count=count, nodes=self.leaves, levels=0)
        join_boxes(self.boxes)

    def branches(self, k: int = 1) -> range:
        """The nodes from which a search is launched in turn."""
        device, size = self.points.device, self.leaves
        if cuts_loops(device):
            size = min(size, _LAVAPIPE_LEAVES if k <= _SORTED_LIST else _LAVAPIPE_HEAP_LEAVES)
        first = self.leaves // size
        return range(first, first - (-len(self.sorted) // (size * LEAF)))

    def twins(self) -> Array:
        """For each point, the first that lies on it."""
        return self.nearest(self.points, 1, 0)[1].reshape(-1)

    def nearest(self, targets: Array, k: int, reach: float = np.inf) -> tuple[Array, Array]:
        """The distances and indices of the `k` nearest points within `reach` of targets, which have their columns."""
        device, (count, width) = targets.device, targets.shape
        distances, indices = device.empty((count, k), np.float32), device.empty((count, k), np.int32)
        if not count:
            return distances, indices
        order = self.order if targets is self.points else curve_order(targets, self._axes, 2)
        search = kernel(device, "primitives/knn", K=k, WIDE=self._wide)
        buffers = self.sorted, self._remainders, self.boxes, distances._words(), indices._words()
        with np.errstate(over="ignore"):
            constants = {"axes": self._axes, "width": width, "reach_squared": np.float32(reach) ** 2}
        for start in range(0, count, _TARGETS_A_LAUNCH):
            part = order[start : start + _TARGETS_A_LAUNCH]
            if start:
                device._pause()
            for root in (roots := self.branches(k)):
                branch = {"root": root, "is_first": int(root == roots[0]), "is_last": int(root == roots[-1])}
                search(len(part), targets, part, *buffers, count=len(part), leaves=self.leaves, **branch, **constants)
        return distances, indices
