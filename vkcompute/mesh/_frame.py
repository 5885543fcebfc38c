"""Where a volume lies in the world, and what float32 can keep of that."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute._arguments import real_numbers
from vkcompute.errors import ArgumentError

# A vertex stays this share of an edge away from its ends, or 8 of float32's steps if that is more. So the vertices
# round a sample that equals the level are distinct, and their triangles have an area.
MARGIN, _STEPS_OF_MARGIN, _WIDEST_MARGIN = 2.0**-11, 8, 0.25
_FINEST, _WIDEST = 1e-34, 1e38  # a step whose margin float32 still holds, and a volume's size
_COARSE = 2.0**-8  # a margin past which the origin is better added in float64


@dataclass(frozen=True)
class Frame:
    """`matrix @ index + origin` is a sample's place."""

    matrix: np.ndarray
    origin: np.ndarray

    @classmethod
    def of(cls, spacing: Any, origin: Any, affine: Any, what: str) -> "Frame":
        steps, corner = real_numbers(spacing, (3,), f"{what}: spacing"), real_numbers(origin, (3,), f"{what}: origin")
        if affine is None:
            if not steps.all():
                raise ArgumentError(f"{what}: spacing: expected no 0, got {steps.tolist()}")
            return cls(np.diag(steps), corner)
        if (steps != 1).any() or corner.any():
            raise ArgumentError(f"{what}: affine takes the place of spacing and origin; give one or the others")
        whole = real_numbers(affine, (4, 4), f"{what}: affine")
        if whole[3].tolist() != [0, 0, 0, 1] or np.linalg.matrix_rank(whole[:3, :3]) < 3:
            raise ArgumentError(
                f"{what}: affine: expected three independent axes over the row 0 0 0 1, got {whole.tolist()}"
            )
        return cls(whole[:3, :3], whole[:3, 3])

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.slogdet(self.matrix)[0] < 0)

    @property
    def local(self) -> "Frame":
        return Frame(self.matrix, np.zeros(3))

    def margins(self, shape: tuple[int, ...]) -> np.ndarray:
        corners = np.array(list(itertools.product(*((0, size - 1) for size in shape)))) @ self.matrix.T
        reach = max(np.abs(corners).max(), np.abs(corners + self.origin).max())
        step = 2.0 ** (np.frexp(reach)[1] - 24)
        return np.maximum(MARGIN, _STEPS_OF_MARGIN * step / np.linalg.norm(self.matrix, axis=0))

    def is_far(self, shape: tuple[int, ...], margin: float = _COARSE) -> bool:
        """Whether the origin, and not the volume's own size, makes float32 too coarse."""
        return self.margins(shape).max() > max(margin, 2 * self.local.margins(shape).max())

    def packed(self, shape: tuple[int, ...], what: str) -> np.ndarray:
        """The frame as shaders/mesh/cubes_vertices.comp reads it."""
        steps = np.abs(self.matrix).max(axis=0)
        if steps.min() < _FINEST or (steps * shape).sum() > _WIDEST:
            raise ArgumentError(
                f"{what}: spacing: float32 cannot hold the vertices at {steps.tolist()}; give it in another unit"
            )
        if self.is_far(shape, _WIDEST_MARGIN):
            raise ArgumentError(
                f"{what}: float32 cannot tell the samples apart at the origin {self.origin.tolist()}; "
                "leave the origin at 0, or give the volume as a NumPy array to get vertices in float64"
            )
        inverse, rows = np.linalg.inv(self.matrix), np.zeros((7, 4), np.float32)
        rows[:, :3] = [*self.matrix.T, self.origin, *inverse / np.abs(inverse).max()]
        rows[:3, 3] = np.minimum(self.margins(shape), _WIDEST_MARGIN)
        return rows
