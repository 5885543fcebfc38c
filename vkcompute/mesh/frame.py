"""Where a volume lies in the world, and what float32 can keep of that."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vkcompute.base.arguments import real_numbers
from vkcompute.errors import ArgumentError

WHAT = "marching_cubes"  # in messages
# A vertex stays this share of an edge away from its ends, or 8 of float32's steps if that is more. So the vertices
# round a sample that equals the level are distinct, and their triangles have an area.
MARGIN, _STEPS_OF_MARGIN, _WIDEST_MARGIN = 2.0**-11, 8, 0.25
FINEST, _WIDEST = 1e-34, 3e38  # a step whose margin float32 still holds, and a coordinate
_FLATTEST = 1e15  # the longest step over the shortest, whose square float32 still holds
_COARSE = 2.0**-8  # a margin past which the origin is better added in float64


@dataclass(frozen=True)
class Frame:
    """`matrix @ index + origin` is a sample's place."""

    matrix: np.ndarray
    origin: np.ndarray

    @classmethod
    def of(cls, spacing: ArrayLike, origin: ArrayLike, affine: ArrayLike | None) -> "Frame":
        steps, corner = real_numbers(spacing, (3,), f"{WHAT}: spacing"), real_numbers(origin, (3,), f"{WHAT}: origin")
        if affine is None:
            if not steps.all():
                raise ArgumentError(f"{WHAT}: spacing: expected no 0, got {steps.tolist()}")
            return cls(np.diag(steps), corner)
        if (steps != 1).any() or corner.any():
            raise ArgumentError(f"{WHAT}: affine takes the place of spacing and origin; give one or the others")
        whole = real_numbers(affine, (4, 4), f"{WHAT}: affine")
        if whole[3].tolist() != [0, 0, 0, 1] or np.linalg.matrix_rank(whole[:3, :3]) < 3:
            raise ArgumentError(
                f"{WHAT}: affine: expected three independent axes over the row 0 0 0 1, got {whole.tolist()}"
            )
        return cls(whole[:3, :3], whole[:3, 3])

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.slogdet(self.matrix)[0] < 0)

    @property
    def local(self) -> "Frame":
        return Frame(self.matrix, np.zeros(3))

    @property
    def steps(self) -> np.ndarray:
        """The distance between samples along each of the volume's axes."""
        return np.hypot.reduce(self.matrix, axis=0)

    def _reaches(self, shape: tuple[int, ...]) -> np.ndarray:
        """The largest size of each of the world's coordinates, with the origin and without."""
        with np.errstate(over="ignore", invalid="ignore"):
            corners = np.array(list(itertools.product(*((0, size - 1) for size in shape)))) @ self.matrix.T
            return np.maximum(np.abs(corners), np.abs(corners + self.origin)).max(axis=0)

    def _roundings(self, shape: tuple[int, ...], dtype: type[np.floating]) -> np.ndarray:
        """For each of the volume's axes, the rounding of the coordinates that change along it, as a share of a step."""
        reaches = np.where(self.matrix != 0, self._reaches(shape)[:, None], 0).max(axis=0)
        with np.errstate(over="ignore", divide="ignore"):
            return np.ldexp(1.0, np.frexp(reaches)[1] - np.finfo(dtype).nmant - 1) / self.steps

    def margins(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.maximum(MARGIN, _STEPS_OF_MARGIN * self._roundings(shape, np.float32))

    def is_in_range(self, shape: tuple[int, ...]) -> bool:
        """Whether the steps are not too fine for float32, nor the coordinates too large."""
        return bool(self.steps.min() >= FINEST and self._reaches(shape).max() <= _WIDEST)

    def is_far(self, shape: tuple[int, ...], margin: float = _COARSE) -> bool:
        """Whether the origin, and not the volume's own size, makes float32 too coarse or too narrow."""
        is_coarse = self.margins(shape).max() > max(margin, 2 * self.local.margins(shape).max())
        return bool(is_coarse or self._reaches(shape).max() > _WIDEST)

    def is_beyond_float64(self, shape: tuple[int, ...]) -> bool:
        """Whether even float64 cannot tell the samples apart."""
        is_coarse = _STEPS_OF_MARGIN * self._roundings(shape, np.float64).max() > _WIDEST_MARGIN
        return bool(is_coarse or self.steps.min() < np.finfo(np.float64).tiny)

    def packed(self, shape: tuple[int, ...]) -> np.ndarray:
        """The frame as shaders/mesh/cubes_vertices.comp reads it."""
        if not self.local.is_in_range(shape) or self.steps.max() > _FLATTEST * self.steps.min():
            raise ArgumentError(
                f"{WHAT}: spacing: float32 cannot hold the vertices at {self.steps.tolist()}; give it in another unit"
            )
        if self.is_far(shape, _WIDEST_MARGIN):
            raise ArgumentError(
                f"{WHAT}: float32 cannot tell the samples apart at the origin {self.origin.tolist()}; "
                "leave the origin at 0, or give the volume as a NumPy array to get vertices in float64"
            )
        inverse, rows = np.linalg.inv(self.matrix), np.zeros((7, 4), np.float32)
        rows[:, :3] = [*self.matrix.T, self.origin, *inverse / np.abs(inverse).max()]
        rows[:3, 3] = np.minimum(self.margins(shape), _WIDEST_MARGIN)
        return rows
