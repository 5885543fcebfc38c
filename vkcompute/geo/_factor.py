"""The Cholesky factor L of all samples' covariances, on a device or on the host, and what it makes of other rows.

A row g becomes y = L⁻¹g. Kriging needs only y's square and its products with a few fixed vectors, treated alike.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.runtime.array import Array
from vkcompute.runtime.shipped import kernel, largest_binding

_TILE, _PANEL, _GROUP = 128, 64, 256
_SAMPLES, _TARGETS, _IDENTITY = range(3)  # what tall_fill.glsl's rows are
_PANELS_A_SUBMISSION = 4
_HOST_ENTRIES = 1 << 21


class Factor(ABC):
    """The covariance of two places is the sum of their offsets less the variogram, over the system's unit. With a
    sill an offset is half of it. Without, offsets that grow from the centre make the matrix positive definite, and the
    unknown mean absorbs them."""

    rounding: float
    most_rows: int  # at once
    vectors: np.ndarray  # L⁻¹ times those that `fix` was given

    def __init__(self, samples: SampleSet, system: System) -> None:
        self._samples, self._system, self.unit = samples, system, system.unit(samples.scale)
        self.offsets = np.full(len(samples), 0.5)
        if system.model.sill == math.inf:
            self.offsets += system.model._gamma(samples.points - samples.centre) / self.unit
        self.target_offset = float(self.offsets.mean())

    @abstractmethod
    def fix(self, vectors: np.ndarray) -> None:
        """Take the vectors, as columns."""

    @abstractmethod
    def dots(self, rows: np.ndarray | Array) -> np.ndarray:
        """A column of y's products and then its square, for targets at some places or for the rows of the identity
        that have some numbers. On a device those must follow each other."""


class HostFactor(Factor):
    rounding = 2.0**-53

    def __init__(self, samples: SampleSet, system: System) -> None:
        from scipy.linalg import lapack

        super().__init__(samples, system)
        points, self.most_rows = samples.points.astype(np.float64), max(_HOST_ENTRIES // len(samples), 1)
        matrix = np.empty((len(points), len(points)), order="F")
        for at, point in enumerate(points):
            matrix[at:, at] = (
                self.offsets[at:] + self.offsets[at] - system.model._gamma(points[at:] - point) / self.unit
            )
        self.lower, failure = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        if failure:
            np.fill_diagonal(self.lower, np.nan)

    def solved(self, columns: np.ndarray) -> np.ndarray:
        from scipy.linalg import solve_triangular

        return solve_triangular(self.lower, columns, lower=True, check_finite=False)

    def fix(self, vectors: np.ndarray) -> None:
        self.vectors = self.solved(vectors)

    def dots(self, rows: np.ndarray | Array) -> np.ndarray:
        if rows.ndim == 1:
            columns = np.equal.outer(np.arange(len(self.lower)), np.asarray(rows)).astype(np.float64)
        else:
            gammas = self._system.to_target(np.asarray(rows, np.float64) - self._samples.points[:, None])
            columns = self.offsets[:, None] + self.target_offset - gammas / self.unit
        y = self.solved(columns)
        return np.vstack([self.vectors.T @ y, (y * y).sum(axis=0)])


def _padded(count: int, step: int) -> int:
    return -(-count // step) * step


class DeviceFactor(Factor):
    """In float64 throughout or, given a factor from the host, with that rounded to float32."""

    @staticmethod
    def fits(samples: SampleSet, itemsize: int) -> bool:
        room = min(largest_binding(samples.device), samples.device.limits.memory_bytes // 2)
        return _padded(len(samples), _TILE) ** 2 * itemsize <= room

    def __init__(self, samples: SampleSet, system: System, host: HostFactor | None = None) -> None:
        super().__init__(samples, system)
        device, self._host, self._dtype = samples.device, host, np.dtype(np.float32 if host else np.float64)
        self.rounding = float(np.finfo(self._dtype).epsneg)
        self._columns, self._stride = _padded(len(samples), _PANEL), _padded(len(samples), _TILE)
        room = min(largest_binding(device), device.limits.memory_bytes // 4, 1 << (31 if device.is_gpu else 24))
        self.most_rows = max(room // (self._columns * self._dtype.itemsize) // _TILE, 1) * _TILE
        self._fill, self._panel, self._dots = (
            kernel(device, f"geo/tall_{name}{8 * self._dtype.itemsize}") for name in ("fill", "panel", "dots")
        )
        offsets = [*self.offsets, self.target_offset, system.model.nugget / self.unit]
        self._offsets, self._model = (
            device.array(np.asarray(each, self._dtype)) for each in (offsets, system.packed(samples.scale, self.unit))
        )
        if host:
            upper = np.eye(self._columns, self._stride, dtype=np.float32)
            upper[: len(samples), : len(samples)] = host.lower.T
            blocks = [upper[at : at + _PANEL, at : at + _PANEL] for at in range(0, self._columns, _PANEL)]
            self._lower, self._inverses = (
                device.array(upper),
                device.array(np.linalg.inv(np.nan_to_num(blocks, nan=1).astype(np.float64)).astype(np.float32)),
            )
        else:
            self._lower = self._filled(_SAMPLES, samples.tree.points, len(samples))
            self._inverses = device.empty((self._columns, _PANEL), np.float64)
            self._solve(self._lower)

    def _filled(self, rows_are: int, sites: Array, count: int, first_row: int = 0) -> Array:
        samples, model = self._samples, self._model
        if rows_are == _SAMPLES and len(self._system.offsets) > 1:  # samples are points, whatever the targets are
            model = model.copy()
            model[-len(self._system.offsets) :] = 0
        tall = samples.device.empty((self._columns, _padded(count, _TILE)), self._dtype)
        self._fill(
            tall.shape[::-1],
            *(samples.tree.points, sites, self._offsets, model, tall),
            count=len(samples),
            target_count=count,
            stride=tall.shape[1],
            axes=samples.axes,
            structures=len(self._system.model.structures),
            block_points=len(self._system.offsets) if rows_are == _TARGETS else 1,
            rows_are=rows_are,
            first_row=first_row,
        )
        return tall

    def _solve(self, tall: Array) -> None:
        """In place, panel by panel. The samples' own matrix becomes its factor, below the diagonal."""
        device, stride, is_factoring = tall.device, tall.shape[1], tall is self._lower
        for panel in range(self._columns // _PANEL):
            first = panel * _PANEL // _TILE if is_factoring else 0
            invocations, where = (
                (stride // _TILE - first) * _GROUP,
                {"stride": stride, "first_tile": first, "panel": panel},
            )
            if panel:
                earlier = self._lower[: panel * _PANEL]
                self._panel(
                    invocations,
                    tall,
                    earlier,
                    factor_stride=self._stride,
                    factor_start=panel * _PANEL,
                    is_scaling=0,
                    **where,
                )
            if is_factoring:
                kernel(device, "geo/tall_invert")(_TILE, tall, self._inverses, stride=stride, panel=panel)
            self._panel(
                invocations,
                tall,
                self._inverses,
                factor_stride=_PANEL,
                factor_start=panel * _PANEL**2,
                is_scaling=1,
                **where,
            )
            if panel % _PANELS_A_SUBMISSION == _PANELS_A_SUBMISSION - 1:
                device._pause()

    def fix(self, vectors: np.ndarray) -> None:
        (count, width), device = vectors.shape, self._samples.device
        padded = np.zeros((self._columns, _TILE), self._dtype)
        if self._host:
            padded[:count, :width] = self.vectors = self._host.solved(vectors)
        else:
            padded[:count, :width] = vectors
            self._solve(tall := device.array(padded))
            padded = tall.numpy()
            self.vectors = padded[:count, :width]
        self._vectors = device.array(padded[:, : _padded(width, 4)])

    def dots(self, rows: np.ndarray | Array) -> np.ndarray:
        if rows.ndim == 1:
            tall = self._filled(_IDENTITY, self._samples.tree.points, len(rows), int(np.asarray(rows)[0]))
        else:
            tall = self._filled(_TARGETS, self._samples.sites(rows), len(rows))
        self._solve(tall)
        stride, quads = tall.shape[1], self._vectors.shape[1] // 4
        dots = tall.device.empty((4 * quads + 1, stride), self._dtype)
        self._dots(
            (stride, quads), tall, self._vectors, dots, stride=stride, panels=self._columns // _PANEL, quads=quads
        )
        return dots.numpy()[[*range(self.vectors.shape[1]), -1], : len(rows)].astype(np.float64)
