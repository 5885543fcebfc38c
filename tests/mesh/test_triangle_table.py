"""The reference's table, proved by another method than the product's. An edge is two corners, the lower first."""

import itertools

import numpy as np

from vkcompute.mesh import _table
from vkcompute.mesh.reference import CORNERS, TRIANGLES


def outlines(pattern):
    """The polygons in a cell. Each side crosses a face, to where a walk that keeps turning left comes out again."""
    following = {}
    for corner, step in itertools.product(range(8), (1, 2, 4)):
        if pattern >> corner & 1 and not pattern >> (corner ^ step) & 1:
            entry = corner & ~step, corner | step
            while pattern >> corner & 1:
                step = step * (2 if corner.bit_count() % 2 else 4) % 7  # left is the next axis, or the one before
                corner ^= step
            following[entry] = corner & ~step, corner | step
    for first in sorted(following):
        outline = [first]
        while following[outline[-1]] > first:
            outline.append(following[outline[-1]])
        if following[outline[-1]] == first:
            yield outline


def triangulations(outline):
    """All of them, with three entries for each triangle."""
    if len(outline) < 3:
        yield []
    for apex in range(1, len(outline) - 1):
        for before, after in itertools.product(triangulations(outline[: apex + 1]), triangulations(outline[apex:])):
            yield [*before, outline[0], outline[apex], outline[-1], *after]


def rank(triangles):
    """The best triangulation has the fewest sides within the cell's faces, and then the shortest sides."""
    middles = CORNERS[triangles].mean(axis=1).reshape(-1, 3, 3)
    others = np.roll(middles, 1, axis=1)
    in_faces = np.count_nonzero((middles == others) & (middles != 0.5))
    return int(in_faces), round(np.linalg.norm(middles - others, axis=2).sum(), 6)


def test_each_row_fills_its_outlines_with_the_shortest_sides():
    for pattern, row in enumerate(TRIANGLES):
        edges = [(code >> 2, code >> 2 | 4 >> code % 4) for code in row[row >= 0].tolist()]
        for outline in outlines(pattern):
            ways = list(triangulations(outline))
            taken, edges = edges[: len(ways[0])], edges[len(ways[0]) :]
            assert taken in ways and rank(taken) == min(map(rank, ways)), pattern
            assert rank(taken)[0] == len(outline), pattern
        assert not edges, pattern


def test_the_product_works_out_the_same_table():
    assert np.array_equal(_table.triangles()[:, :5], TRIANGLES)
