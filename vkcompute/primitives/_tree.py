"""A search tree over points: their order along a Hilbert curve, and boxes round ever larger runs of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.operations.shipped import cuts_loops, kernel, largest_binding
from vkcompute.primitives._scan import scan
from vkcompute.primitives._sort import sort_pairs
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel

LEAF = 8
POINT_BYTES = 16  # in the largest of the tree's arrays
_FEW_POINTS = 1024  # so few are searched quickly in any order
_CROWD = 128  # points in no order, which are worth another round of the sort
_MOST_ROUNDS = 32  # of the sort, each of which looks hundreds of times closer: enough for all of float32's range
# lavapipe 22.3 ends a shader's loops after 65,535 passes in all, and a target at the centre of a sphere of points opens
# every leaf. A turn of walk.glsl takes up to 17 passes, or 98 where keeping a neighbour is a loop too.
_LAVAPIPE_TURNS, _LAVAPIPE_HEAP_TURNS = 2048, 512
_LAVAPIPE_LEAVES = 2048  # of a branch, for a search that cannot pause
_STEPS = 6  # as in walk.glsl
_SORTED_LIST = 32  # the most neighbours that knn.comp keeps without a heap
_TARGETS_A_LAUNCH = 1 << 20
LEAST_DISTANCE = 2.0**-50  # whose square float32 holds to its last bit, part by part


def located(points: Array, centre: np.ndarray, exponent: int = 0) -> Array:
    """`(points - centre) * 2**exponent` with remainders, for either float, and a centre that float32 then holds."""
    count, axes = points.shape
    result = points.device.empty((count, 2 * axes), np.float32)
    constants = {"centre": np.resize(np.ldexp(centre, exponent), 3), "is_double": int(points.dtype == np.float64)}
    run = kernel(points.device, "primitives/locate")
    run(points.size, points.words(), result, exponent=exponent, count=count, axes=axes, **constants)
    return result


def curve_order(points: Array, axes: int, rounds: int) -> Array:
    """The indices of points along a curve. Each round after the first orders the points that the last could not tell
    apart, within a box of their own, so that neither a far outlier nor a tight cluster leaves a crowd in no order.

    A CPU driver, where waiting costs little and a crowd costs much, goes on past `rounds` while crowds are left.
    """
    device, (count, width) = points.device, points.shape
    keys = order = starts = device.empty(0, np.uint32)
    most_rounds = rounds if device.is_gpu or device.is_recording else _MOST_ROUNDS
    for number in range(most_rounds if count > _FEW_POINTS else 1):
        if number:
            kernel(device, "primitives/curve_runs")(count, keys, starts := device.empty(count, np.uint32), count=count)
            starts = scan(starts, "max")
        records, keys = device.zeros(count + 8, np.uint32), device.empty(count, np.uint32)
        constants = {"count": count, "axes": axes, "width": width, "is_first": int(not number)}
        constants["spare_bits"] = 32 - count.bit_length()
        kernel(device, "primitives/curve_boxes")(count, points, order, starts, records, **constants)
        if number >= rounds and not _has_crowd(records.numpy()):
            break
        kernel(device, "primitives/curve_keys")(count, points, order, starts, records, keys, **constants)
        keys, order = sort_pairs(keys, order if number else None)
        order = order.view(np.uint32)
    return order


def _has_crowd(records: np.ndarray) -> bool:
    """Whether a long run is of more than one place, by the records of curve.glsl."""
    runs = records[: len(records) // 8 * 8].reshape(-1, 8)
    low, high = corners_of(runs[runs[:, 6] > _CROWD])
    return bool((low < high).any())


def corners_of(words: np.ndarray) -> np.ndarray:
    """The low and the high corners of boxes that shaders keep as six ordered uints, with the low corner inverted."""
    ordered = np.stack([~words[..., :3], words[..., 3:6]])
    return np.where(ordered >> 31, ordered ^ 1 << 31, ~ordered).view(np.float32)


def join_boxes(boxes: Array, remainder_boxes: Array | None = None) -> None:
    """Fill in a pyramid of boxes, or two, from the bottom row. Box i, of two rows, is round boxes 2i and 2i + 1."""
    join, nodes = kernel(boxes.device, "primitives/tree_boxes"), len(boxes) // 4
    unread = boxes.device.empty((0, 4), np.uint32)
    second = unread if remainder_boxes is None else remainder_boxes
    while levels := min(3, nodes.bit_length() - 1):
        nodes >>= levels
        join((nodes, 2 if len(second) else 1), unread, boxes, unread, second, count=0, nodes=nodes, levels=levels)


def turns_a_launch(device: Device, has_heap: bool) -> int:
    """The turns after which a search pauses until the next launch, or 0 if it never does."""
    return (_LAVAPIPE_HEAP_TURNS if has_heap else _LAVAPIPE_TURNS) if cuts_loops(device) else 0


class Tree:
    """`points` is float32 with `axes` columns, or with twice as many: each point, and then its remainder."""

    def __init__(self, points: Array, axes: int) -> None:
        device, (count, width) = points.device, points.shape
        self.points, self._axes, self._wide = points, axes, width > axes
        self.order = curve_order(points, axes, 3)
        places = round_up(count, LEAF)
        self.leaves = 1 << (places // LEAF - 1).bit_length()
        self.sorted = device.empty((places, 4), np.uint32)
        self._remainders = device.empty((places if self._wide else 0, 4), np.uint32)
        lay_out = kernel(device, "primitives/tree_points")
        lay_out(places, points, self.order, self.sorted, self._remainders, count=count, axes=axes, width=width)
        self.boxes = device.empty((4 * self.leaves, 4), np.uint32)
        self._remainder_boxes = device.empty((len(self.boxes) if self._wide else 0, 4), np.uint32)
        buffers = self.sorted, self.boxes, self._remainders, self._remainder_boxes
        box_leaves = kernel(device, "primitives/tree_boxes")
        box_leaves((self.leaves, 1 + self._wide), *buffers, count=count, nodes=self.leaves, levels=0)
        join_boxes(self.boxes, self._remainder_boxes)

    def branches(self) -> range:
        """The nodes from which a search for one neighbour is launched in turn, if it cannot pause."""
        size = min(self.leaves, _LAVAPIPE_LEAVES) if cuts_loops(self.points.device) else self.leaves
        first = self.leaves // size
        return range(first, first - (-len(self.sorted) // (size * LEAF)))

    def twins(self) -> Array:
        """For each point, the first that lies on it."""
        return self.nearest(self.points, 1, 0)[1].reshape(-1)

    def nearest(self, targets: Array, k: int, reach: float = np.inf) -> tuple[Array, Array]:
        """The distances and indices of the `k` nearest points within `reach` of targets, which have their columns.

        Distances are ranked by their squares in float32, and so rightly from `LEAST_DISTANCE` to 2**63.
        """
        return self._nearest(targets, self._order_of(targets), k, reach)

    def nearest_at_any_scale(self, targets: Array, k: int, reach: float) -> tuple[Array, Array]:
        """As `nearest`, for points without remainders, however near or far they lie."""
        device, order = targets.device, self._order_of(targets)
        distances, indices = self._nearest(targets, order, k, max(reach, LEAST_DISTANCE))
        turns = turns_a_launch(device, has_heap=True)
        search = kernel(device, "primitives/knn_extreme", PAUSES=bool(turns))
        buffers = self.sorted, self.points.words(), self.boxes, distances.words(), indices.words()
        with np.errstate(over="ignore"):
            reach_bits = int(np.float32(reach).view(np.uint32))
        self._search(search, turns, targets, order, *buffers, k=k, reach_bits=reach_bits)
        return distances, indices

    def _order_of(self, targets: Array) -> Array:
        if not len(targets):
            return self.order[:0]
        return self.order if targets is self.points else curve_order(targets, self._axes, 2)

    def _nearest(self, targets: Array, order: Array, k: int, reach: float) -> tuple[Array, Array]:
        device, (count, width) = targets.device, targets.shape
        distances, indices = device.empty((count, k), np.float32), device.empty((count, k), np.int32)
        turns = turns_a_launch(device, has_heap=k > _SORTED_LIST)
        search = kernel(device, "primitives/knn", K=k, WIDE=self._wide, PAUSES=bool(turns))
        tree = self.sorted, self._remainders.view(np.float32), self.boxes, self._remainder_boxes
        with np.errstate(over="ignore", under="ignore"):
            constants = {"width": width, "reach_squared": np.float32(reach) ** 2}
        self._search(search, turns, targets, order, *tree, distances.words(), indices.words(), **constants)
        return distances, indices

    def _search(self, search: Kernel, turns: int, targets: Array, order: Array, *buffers: Array, **more: Any) -> None:
        """Launch a search on the targets in that order, some at a time, until it has ended for all."""
        device, constants = targets.device, {"axes": self._axes, "leaves": self.leaves, "turns": turns, **more}
        step = min(_TARGETS_A_LAUNCH, largest_binding(device) // 16) if turns else _TARGETS_A_LAUNCH
        for start in range(0, len(order), step):
            part = order[start : start + step]
            if start:
                device.flush()
            for number, state in enumerate(self._until_ended(part, turns) if turns else [part]):
                search(len(part), targets, state, *buffers, count=len(part), is_first=int(not number), **constants)

    def _until_ended(self, order: Array, turns: int) -> Iterator[Array]:
        """The buffer of pause.glsl, once for each launch. A recording cannot read its flag, and so gets the launches
        of the longest walk: every leaf opened, and a step at every node."""
        device, leaves = order.device, len(self.sorted) // LEAF
        state = device.zeros(3 * len(order) + 1, np.uint32)
        state[: len(order)] = order
        most_turns = leaves + 2 * (leaves + self.leaves.bit_length()) // _STEPS + 1
        for _ in range(0, most_turns, turns):
            is_unfinished = state[-1:].fill(0)
            yield state
            if most_turns > turns and not device.is_recording and not is_unfinished.numpy()[0]:
                return
