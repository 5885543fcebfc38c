"""What is built for a mesh on the device: its tree of boxes (shaders/render/hierarchy.glsl), and its normals."""

import numpy as np

from vkcompute.mesh._points import Points
from vkcompute.operations.shipped import check_binding, cuts_loops, kernel, unwatched_kernel
from vkcompute.primitives._rows import gather
from vkcompute.primitives._sort import sort_pairs
from vkcompute.primitives._tree import join_boxes
from vkcompute.runtime.array import Array
from vkcompute.runtime.device import Device
from vkcompute.runtime.kernel import Kernel

_FEW = 2048  # keys, which one launch sorts sooner than the radix sort


def _row(count: int) -> int:
    """The boxes at the bottom of the pyramid over so many triangles."""
    return 1 << (count - 1).bit_length()


def _order(keys: list[Array]) -> Array:
    """The indices that sort keys of one word or three, the highest first."""
    device, count = keys[0].device, len(keys[0])
    if count <= _FEW:
        order = device.empty(count, np.uint32)
        kernel(device, "render/build_ranks")(count, *(keys * 3)[:3], order, count=count)
        return order
    order = sort_pairs(keys[-1], None)[1].view(np.uint32)
    for words in keys[-2::-1]:
        order = sort_pairs(gather(words, order), order)[1]
    return order


class CornerNormals:
    """Works out a normal for each corner of some faces, smooth but for creases."""

    def __init__(self, faces: Array) -> None:
        self._faces, self._order = faces, _order([faces.reshape(faces.size)])

    def write(self, vertices: Array, normals: Array, first: int) -> None:
        device, count = vertices.device, len(self._order)
        shares, counts = device.empty((count, 4), np.uint32), {"face_count": count // 3, "vertex_count": len(vertices)}
        kernel(device, "render/normals_shares")(count, vertices, self._faces, self._order, shares, **counts)
        kernel(device, "render/normals_corners")(count, self._order, shares, normals, count=count, first=first)


class Forest:
    """The memory of several trees, each over so many faces. `firsts` has each one's first place, which is its root."""

    def __init__(self, device: Device, faces: list[int], what: str, instances: int = 0) -> None:
        """`instances` of the faces stand for those, in the top tree."""
        counts = [max(count, 1) for count in faces]
        check_binding(device, 64 * max(sum(counts), _row(max(counts))), f"{what}: {sum(faces) - instances:,} triangles")
        self.firsts: list[int] = np.cumsum([0, *counts[:-1]]).tolist()
        self.nodes = device.empty((sum(counts), 4, 4), np.uint32)
        self.triangles = device.empty((sum(counts), 3, 4), np.uint32)


class Tree:
    """A tree's shape, which suits these vertices. `fit` gives it boxes, and again for any others."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        device, count = vertices.device, max(len(faces), 1)
        self._faces = faces.view(np.uint32)
        self._counts = {"count": count, "face_count": len(faces), "vertex_count": len(vertices)}
        self.box = box = Points(vertices, np.zeros(3)).measure()
        keys = [device.empty(count, np.uint32) for _ in range(3)]
        kernel(device, "render/build_keys")(count, vertices, self._faces, box, *keys, **self._counts)
        order = _order(keys)
        self._order, self._spans = order, device.empty((count, 2), np.uint32)
        kernel(device, "render/build_spans")(count, *(gather(words, order) for words in keys), self._spans, count=count)

    def fit(
        self,
        vertices: Array,
        forest: Forest,
        first: int,
        materials: Array | None = None,
        is_top: bool = False,
        box: Array | None = None,
    ) -> None:
        """Write the triangles and nodes. In the top tree, the triangles stand for instances.

        With the vertices' `box`, a mesh of an extreme size is scaled on the device, as intersect.glsl expects.
        """
        device, count = vertices.device, self._counts["count"]
        materials = device.empty(0, np.uint32) if materials is None else materials
        place = {"first": first, "row": (row := _row(count))}
        pyramid = device.empty((4 * row, 4), np.uint32)
        buffers = vertices, self._faces, self._order, materials, forest.triangles, pyramid
        options = {"material_count": len(materials), "is_any_size": int(box is not None), **self._counts, **place}
        kernel(device, "render/fit_triangles")(row, *buffers, self.box if box is None else box, **options)
        join_boxes(pyramid)
        fit_nodes = kernel(device, "render/fit_nodes")
        fit_nodes(2 * count, self._spans, pyramid, self._order, forest.nodes, count=count, is_top=int(is_top), **place)


def tracer(device: Device, name: str, **constants: int) -> Kernel:
    """A kernel that traces rays. A CPU driver pays for each branch whether or not a ray takes it, so there rays go on
    through nodes until all have reached a leaf. Where the driver cuts loops, it marks the results that are cut, for
    the caller to work out again. A recording cannot, so there a cut is an error."""
    constants |= {"STRIDE": 3 if device.is_gpu else 1 << 30, "CUTS_LOOPS": cuts_loops(device)}
    return (kernel if device.is_recording else unwatched_kernel)(device, f"render/{name}", **constants)
