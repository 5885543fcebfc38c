"""How a cooperative matrix is spread over the 32 lanes of a warp, as NVIDIA's `mma` instructions want it.

A line is a row, but of a right factor a column. The matrix is cut into tiles of 8 lines. Four neighbouring lanes share
each line of a tile, and each of them holds a run of neighbouring elements: two, or four of 8 bits. So in all but a sum
of 32 bits, a tile is one word in each lane.
"""

import itertools
from typing import NamedTuple

from vkcompute.toolchain.lowering.matrix_shapes import RIGHT
from vkcompute.toolchain.types import CooperativeMatrix

WARP = 32
TILE_LINES, LANES_IN_LINE = 8, 4


class Tile(NamedTuple):
    line: int  # its first
    start: int  # its first element along that line


def length_of(matrix: CooperativeMatrix) -> int:
    return matrix.rows * matrix.columns // WARP


def words_of(matrix: CooperativeMatrix) -> int:
    return length_of(matrix) * matrix.element.bits // 32


def run_of(matrix: CooperativeMatrix) -> int:
    return 4 if matrix.element.bits == 8 else 2


def tiles_of(matrix: CooperativeMatrix) -> list[Tile]:
    """In the order in which a lane holds its runs. Those that one instruction takes are neighbours."""
    lines, extent = (matrix.columns, matrix.rows) if matrix.use == RIGHT else (matrix.rows, matrix.columns)
    starts = range(0, extent, LANES_IN_LINE * run_of(matrix))
    together = TILE_LINES if matrix.use == RIGHT else 2 * TILE_LINES
    order = itertools.product(range(0, lines, together), starts, range(0, together, TILE_LINES))
    return [Tile(first + line, start) for first, start, line in order]
