"""Whole calls from NumPy to NumPy, at any size. A scale of 1 takes a GPU some tenths of a second."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vkcompute import geo, image, mesh, render
from vkcompute.render import samples as render_samples
from vkcompute.runtime import DeviceLike

MODEL = geo.Variogram("spherical", partial_sill=1, range=30, nugget=0.1)


class Work(NamedTuple):
    what: str
    bind: Callable[[DeviceLike], Callable[[], np.ndarray]]
    tolerance: float  # between devices
    spared: float = 0  # the share of the result that may differ by more, since neighbours or edges tie


def samples(count: int, side: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    points = rng.random((count, 2)) * side
    return points, np.sin(points[:, 0] / 9) * np.cos(points[:, 1] / 7) + rng.normal(0, 0.3, count)


def waves(side: int) -> np.ndarray:
    """Three rows of uint8 whose sums, one from each, are a volume with a winding surface at 127.5."""
    return np.rint(42.5 + 42.4 * np.sin(np.linspace(0, 4 * np.pi, side) + np.arange(3)[:, None])).astype(np.uint8)


def filtering(scale: float) -> Work:
    side = round(16384 * math.sqrt(scale))
    pixels = np.frombuffer(np.random.default_rng(0).bytes(3 * side * side), np.uint8).reshape(side, side, 3)
    return Work(f"a Gaussian of 4 on {side}² RGB", lambda on: lambda: image.gaussian(pixels, 4, device=on), 1)


def meshing(scale: float) -> Work:
    x, y, z = waves(side := round(1024 * scale ** (1 / 3)))
    march = functools.partial(mesh.marching_cubes, x[:, None, None] + (y[:, None] + z), 127.5)
    return Work(f"{side}³ uint8", lambda on: lambda: np.asarray(march(device=on).vertices), 1e-3)


def _interpolating(name: str, count: int, cells: float, tolerance: float, **options: Any) -> Work:
    side, call = round(math.sqrt(cells)), getattr(geo, name)
    given = *samples(count, extent := math.sqrt(count)), geo.Grid((0, 0), extent / side, (side, side))

    def bind(on: DeviceLike) -> Callable[[], np.ndarray]:
        return lambda: call(*given, device=on, **options)[0 if name == "krige" else ...]

    return Work(f"{count:,} samples onto {side}²", bind, tolerance, 1e-4)


def kriging(scale: float) -> Work:
    return _interpolating("krige", max(round(4e6 * scale), 50), 16e6 * scale, 1e-3, model=MODEL, neighbors=12)


def global_kriging(scale: float) -> Work:
    """Only the targets grow."""
    return _interpolating("krige", 1000, 1e6 * scale, 1e-3, model=MODEL)


def weighting(scale: float) -> Work:
    """From all samples. Only the targets grow."""
    return _interpolating("idw", 100_000, 4e6 * scale, 1e-3)


def tracing(scale: float) -> Work:
    """Each call builds the trees."""
    scene, height = render_samples.garden(round(4e6 * scale), 0), round(4320 * math.sqrt(scale))
    what = f"{len(scene.objects[0].model.faces):,} triangles at {height * 16 // 9}×{height}"
    return Work(what, lambda on: lambda: render.render(scene, height * 16 // 9, height, samples=4, device=on), 2, 0.01)
