"""The Cholesky factor L of all samples' covariances, on a device or on the host, and what it makes of other rows.

A row g becomes y = L⁻¹g. Kriging needs only y's square and its products with a few fixed vectors, treated alike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from vkcompute.base.integers import round_up
from vkcompute.geo._samples import SampleSet
from vkcompute.geo._system import System
from vkcompute.operations.shipped import kernel, largest_binding, takes_cpu_forms
from vkcompute.runtime.array import Array

_TILE, _PANEL = 128, 64
_SAMPLES, _TARGETS, _IDENTITY = range(3)  # what tall_fill.glsl's rows are
_PANELS_A_SUBMISSION = _PANELS_TOGETHER = 4
_MANY_ROWS = 1 << 13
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

    def fix(self, vectors: np.ndarray) -> None:
        """Take the vectors, as columns."""
        self.vectors = self.solved(vectors)

    @abstractmethod
    def solved(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹ times a few columns, in float64."""

    @abstractmethod
    def weighing(self, vector: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """What gives y's product with one vector for targets at some places, in float64 and with no solve for each."""

    @abstractmethod
    def narrowed(self) -> tuple[Array, Array]:
        """L as a tall matrix of float32 on the device, and its blocks' inverses as tall_invert.comp gives them."""

    @abstractmethod
    def dots(self, rows: np.ndarray) -> np.ndarray:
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

    def solved(self, columns: np.ndarray, trans: str = "N") -> np.ndarray:
        from scipy.linalg import solve_triangular

        return solve_triangular(self.lower, columns, trans, lower=True, check_finite=False)

    def narrowed(self) -> tuple[Array, Array]:
        count, device = len(self.lower), self._samples.device
        upper = np.eye(_padded(count, _PANEL), _padded(count, _TILE), dtype=np.float32)
        upper[:count, :count] = self.lower.T
        blocks = [upper[at : at + _PANEL, at : at + _PANEL] for at in range(0, len(upper), _PANEL)]
        inverses = np.linalg.inv(np.nan_to_num(blocks, nan=1).astype(np.float64))
        return device.array(upper), device.array(inverses.astype(np.float32))

    def _covariances(self, places: np.ndarray) -> np.ndarray:
        gammas = self._system.to_target(np.asarray(places, np.float64) - self._samples.points[:, None])
        return self.offsets[:, None] + self.target_offset - gammas / self.unit

    def weighing(self, vector: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        duals = self.solved(vector, "T")
        return lambda places: duals @ self._covariances(places)

    def dots(self, rows: np.ndarray) -> np.ndarray:
        columns = np.equal.outer(np.arange(len(self.lower)), rows) * 1.0 if rows.ndim == 1 else self._covariances(rows)
        y = self.solved(columns)
        return np.vstack([self.vectors.T @ y, (y * y).sum(axis=0)])


def _padded(count: int, step: int) -> int:
    return round_up(count, step)


class DeviceFactor(Factor):
    """In float64 throughout or, given another factor, with that rounded to float32."""

    @staticmethod
    def fits(samples: SampleSet, itemsize: int) -> bool:
        room = min(largest_binding(samples.device), samples.device.limits.memory_bytes // 2)
        return _padded(len(samples), _TILE) ** 2 * itemsize <= room

    def __init__(self, samples: SampleSet, system: System, exact: Factor | None = None) -> None:
        super().__init__(samples, system)
        device, self._exact, self._dtype = samples.device, exact, np.dtype("f4" if exact else "f8")
        self.rounding = 2.0**-24 if exact else HostFactor.rounding
        self._columns, self._stride = _padded(len(samples), _PANEL), _padded(len(samples), _TILE)
        room = min(largest_binding(device), device.limits.memory_bytes // 4, 1 << (31 if device.is_gpu else 24))
        self.most_rows = max(room // (self._columns * self._dtype.itemsize) // _TILE, 1) * _TILE
        bits = 8 * self._dtype.itemsize
        self._fill, self._dots = (kernel(device, f"geo/tall_{name}{bits}") for name in ("fill", "dots"))
        self._panel = kernel(device, f"{'cpu' if takes_cpu_forms(device) else 'geo'}/tall_panel{bits}")
        offsets = [*self.offsets, self.target_offset, system.model.nugget / self.unit]
        self._offsets, self._model = (
            device.array(np.asarray(each, self._dtype)) for each in (offsets, system.packed(samples.scale, self.unit))
        )
        if exact:
            self._lower, self._inverses = exact.narrowed()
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
        """In place. The samples' own matrix becomes its factor. Of many rows, each panel gathers all earlier ones, and
        so is seldom written; a few do that together, to fill the device. Else each is taken from all later ones."""
        panels, is_factoring = self._columns // _PANEL, tall is self._lower
        gathers = tall.shape[1] >= _MANY_ROWS and not is_factoring
        for panel in range(panels):
            leading = panel - panel % _PANELS_TOGETHER
            if gathers and panel == leading:
                self._subtract(tall, range(panel), range(panel, min(panel + _PANELS_TOGETHER, panels)))
            elif gathers:
                self._subtract(tall, range(leading, panel), range(panel, panel + 1))
            if is_factoring:
                kernel(tall.device, "geo/tall_invert")(_TILE, tall, self._inverses, stride=self._stride, panel=panel)
            self._scale(tall, panel)
            if not gathers:
                self._subtract(tall, range(panel, panel + 1), range(panel + 1, panels))

    def _subtract(self, tall: Array, earlier: range, later: range) -> None:
        if earlier and later:
            factor = self._lower[earlier.start * _PANEL : earlier.stop * _PANEL]
            self._multiply(tall, factor, earlier, later, later.start * _PANEL, is_scaling=0)

    def _scale(self, tall: Array, panel: int) -> None:
        own = range(panel, panel + 1)
        self._multiply(tall, self._inverses, own, own, panel * _PANEL**2, is_scaling=1)
        if panel % _PANELS_A_SUBMISSION == 0:
            tall.device.flush()

    def _multiply(self, tall: Array, factor: Array, read: range, written: range, start: int, is_scaling: int) -> None:
        self._panel(
            (tall.shape[1] // _TILE * self._panel.shader.group_size[0], len(written)),
            tall,
            factor,
            stride=tall.shape[1],
            first_panel=written.start,
            first_column=read.start * _PANEL,
            depth=len(read) * _PANEL,
            factor_stride=factor.shape[-1],
            factor_start=start,
            is_scaling=is_scaling,
            is_lower=int(tall is self._lower),
        )

    def solved(self, columns: np.ndarray) -> np.ndarray:
        if self._exact:
            return self._exact.solved(columns)
        self._solve(tall := self._uploaded(columns, _TILE))
        return tall.numpy()[: len(columns), : columns.shape[1]]

    def narrowed(self) -> tuple[Array, Array]:
        device = self._samples.device
        lower, inverses = (device.empty(each.shape, np.float32) for each in (self._lower, self._inverses))
        for source, target in ((self._lower, lower), (self._inverses, inverses)):
            kernel(device, "geo/narrow")(source.size, source, target, count=source.size)
        return lower, inverses

    def fix(self, vectors: np.ndarray) -> None:
        super().fix(vectors)
        self._vectors = self._uploaded(self.vectors, _padded(vectors.shape[1], 4))

    def _uploaded(self, columns: np.ndarray, width: int) -> Array:
        padded = np.zeros((self._columns, width), self._dtype)
        padded[: len(columns), : columns.shape[1]] = columns
        return self._samples.device.array(padded)

    def dots(self, rows: np.ndarray) -> np.ndarray:
        if rows.ndim == 1:
            tall = self._filled(_IDENTITY, self._samples.tree.points, len(rows), int(rows[0]))
        else:
            tall = self._filled(_TARGETS, self._samples.sites(rows), len(rows))
        self._solve(tall)
        return self._products(tall, self._vectors)[[*range(self.vectors.shape[1]), -1], : len(rows)].astype(np.float64)

    def weighing(self, vector: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        samples, rest = self._samples, self._uploaded(vector[:, None], 1)
        result, run = samples.device.empty(rest.shape, np.float64), kernel(samples.device, "geo/tall_back")
        for panel in reversed(range(self._columns // _PANEL)):
            run((panel + 1) * _PANEL, self._lower, self._inverses, rest, result, stride=self._stride, panel=panel)
        duals = self._uploaded(result.numpy(), 4)
        return lambda places: self._products(self._filled(_TARGETS, samples.sites(places), len(places)), duals)[
            0, : len(places)
        ]

    def _products(self, tall: Array, vectors: Array) -> np.ndarray:
        stride, quads = tall.shape[1], vectors.shape[1] // 4
        dots = tall.device.empty((4 * quads + 1, stride), self._dtype)
        self._dots((stride, quads), tall, vectors, dots, stride=stride, panels=self._columns // _PANEL, quads=quads)
        return dots.numpy()
