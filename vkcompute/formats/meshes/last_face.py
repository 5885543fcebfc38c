"""Telling from the other faces that a text file stops inside its last one, as `f 101 102 10` for `f 101 102 103`."""

import numpy as np

_FEWEST_FACES = 4


def is_cut(corners: np.ndarray, sizes: np.ndarray, first_index: int, may_lack_corners: bool) -> bool:
    """Whether the last face leaves a hole that more digits in its last index, or one more corner, would close.

    `corners` lists the vertices of each face in turn, from 0, and the file counts them from `first_index`.
    """
    if len(sizes) < _FEWEST_FACES or sizes[-1] < 3:
        return False
    start = len(corners) - sizes[-1]
    others, face = corners[:start], corners[start:].tolist()
    ends = np.cumsum(sizes[:-1])[sizes[:-1] > 0]
    following = np.roll(others, -1)
    following[ends - 1] = others[ends - sizes[:-1][sizes[:-1] > 0]]

    def open_edges(vertex: int) -> tuple[set[int], set[int]]:
        """The far ends of the edges that have one face: of those that leave the vertex, and of those that reach it."""
        leaving, reaching = set(following[others == vertex].tolist()), set(others[following == vertex].tolist())
        return leaving - reaching, reaching - leaving

    def extends_last_index(vertex: int) -> bool:
        return vertex != face[-1] and str(vertex + first_index).startswith(str(face[-1] + first_index))

    after_first, before_previous = open_edges(face[0])[0], open_edges(face[-2])[1]
    if face[-1] in after_first:
        return False  # it closes against a neighbour
    if face[-1] in before_previous:  # the last index is whole
        is_smallest = sizes[-1] < sizes[:-1].min()
        return bool(may_lack_corners and is_smallest and after_first & open_edges(face[-1])[1])
    return any(map(extends_last_index, after_first | before_previous))
