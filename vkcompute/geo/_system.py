"""What a kriging system is made of, apart from its samples: the variogram, the mean or drift, and the support."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vkcompute._arguments import option, real_numbers, whole_number
from vkcompute.errors import ArgumentError, ArgumentTypeError
from vkcompute.geo._samples import warn
from vkcompute.geo._types import sizes_of
from vkcompute.geo._variogram import Variogram

_MOST_EXTERNAL, _MOST_BLOCK_POINTS = 4, 8  # the latter along each axis
_LEAST_SMOOTH_NUGGET = 1e-6  # of the sill


@dataclass(frozen=True)
class System:
    model: Variogram
    mean: float | None  # known, for simple kriging
    degree: int  # of the drift's polynomial
    externals: int
    offsets: np.ndarray  # of the points that stand for a target, from its centre

    @classmethod
    def of(
        cls, model: Any, mean: Any, drift: Any, externals: int, block: Any, block_points: Any, axes: int, what: str
    ) -> "System":
        if not isinstance(model, Variogram):
            raise ArgumentTypeError(f"{what}: model: expected a Variogram, got {type(model).__name__}")
        if not model.sill:
            raise ArgumentError(f"{what}: model: it has neither a nugget nor a sill")
        degree = 0 if drift is None else 1 + option(drift, ("linear", "quadratic"), f"{what}: drift")
        if externals > _MOST_EXTERNAL:
            raise ArgumentError(f"{what}: external: expected at most {_MOST_EXTERNAL} variables, got {externals}")
        if mean is not None:
            mean = float(real_numbers(mean, (), f"{what}: mean"))
            if degree or externals or model.sill == math.inf:
                raise ArgumentError(f"{what}: a known mean needs a model with a sill, and excludes a drift")
        offsets = np.zeros((1, axes))
        if block is not None:
            count = whole_number(block_points, 2, _MOST_BLOCK_POINTS, f"{what}: block_points")
            shares = (np.indices((count,) * axes).reshape(axes, -1).T + 0.5) / count - 0.5
            offsets = shares * sizes_of(block, axes, f"{what}: block")
        is_smooth = all(each.kind in ("gaussian", "hole") or not each.partial_sill for each in model.structures)
        if is_smooth and model.nugget < _LEAST_SMOOTH_NUGGET * model.sill:
            warn(
                f"a {model.kind.title()} model without a nugget is unstable wherever samples are close: "
                f"add a nugget of a thousandth of the sill ({model.sill / 1000:.3g}) or more"
            )
        return cls(model, mean, degree, externals, offsets)

    @property
    def polynomials(self) -> int:
        """The drift's terms in the coordinates, without the constant."""
        return math.comb(self.offsets.shape[1] + self.degree, self.degree) - 1

    @functools.cached_property
    def within_block(self) -> float:
        """The variogram's mean. The nugget counts in full, since it averages out over a block."""
        total, axes = self.offsets.shape
        if total == 1:
            return 0.0
        count = round(total ** (1 / axes))
        steps = np.indices((2 * count - 1,) * axes).reshape(axes, -1).T - (count - 1)
        lags, pairs = steps * np.ptp(self.offsets, axis=0) / (count - 1), (count - np.abs(steps)).prod(axis=1)
        return self.model.nugget + float(np.average(self.model._structured(lags), weights=pairs))

    def to_target(self, lags: np.ndarray) -> np.ndarray:
        if len(self.offsets) == 1:
            return self.model._gamma(lags)
        total = functools.reduce(np.add, (self.model._structured(lags + offset) for offset in self.offsets))
        return self.model.nugget + total / len(self.offsets)

    def terms(self, places: np.ndarray, externals: np.ndarray, unit: Any, is_target: bool) -> np.ndarray:
        """The drift's terms along the last axis, with the constant, for places from some centre and over some unit."""
        u, axes = places / unit, places.shape[-1]
        terms = [np.ones((*u.shape[:-1], int(self.mean is None))), externals, *([u] if self.degree else [])]
        if self.degree == 2:
            terms += [
                u * u + is_target * (self.offsets**2).mean(axis=0) / unit**2,
                (u * np.roll(u, -1, -1))[..., : 2 * axes - 3],
            ]
        return np.concatenate(terms, axis=-1)

    def packed(self, scale: float, unit: float) -> np.ndarray:
        """The model as shaders/geo/variogram.glsl reads it, for places times `scale` and a variogram over `unit`."""
        rows = np.zeros((4 * len(self.model.structures) + len(self.offsets), 4))
        for at, each in enumerate(self.model.structures):
            rows[4 * at : 4 * at + 4, :3] = [
                *each._axes / scale,
                (Variogram.KINDS.index(each.kind), each.partial_sill / unit, each.exponent or 1),
            ]
        rows[-len(self.offsets) :, : self.offsets.shape[1]] = self.offsets * scale
        return rows

    def unit(self, scale: float) -> float:
        """A typical value of the variogram, for places that span about a thousand over `scale`."""
        return self.model.sill if self.model.sill < math.inf else float(self.model(1000 / scale))

    @property
    def tolerance(self) -> float:
        """The effect of rounding past which an estimate is doubted, in deviations of the values."""
        return 1e-4 if self.model.nugget else 1e-3
