"""Smooth fields on a grid from the points of a scan, by Fourier transforms."""

import numpy as np

from vkcompute.mesh._fields import Layout, count_cells, normalize
from vkcompute.mesh._points import Points, shift
from vkcompute.mesh._scan import NEIGHBORS, Scan, Sides
from vkcompute.primitives import fft, ifft
from vkcompute.runtime.array import Array
from vkcompute.runtime.shipped import kernel

_LEAST_BLUR = 0.5  # cells


def indicator(scan: Scan, sides: Sides, layout: Layout) -> tuple[Array, float]:
    """A field whose gradient is nearest to the scan's inward normals, and the level at which it passes the points."""
    device, cell = scan.device, layout.spacing[0]
    points, sources = _in_cells(scan, layout), device.zeros(layout.shape, np.int32)
    constants = {"shape": layout.shape, "scale": 1 / cell, "count": len(scan), "k": NEIGHBORS}
    kernel(device, "mesh/poisson_sources")(8 * len(scan), points, sides.patches, sides.opinions, sources, **constants)
    sigma = np.hypot(_LEAST_BLUR, max(scan.fit.noise, 0.1 * scan.fit.radius) / cell)
    grid = _filtered(sources, sigma, solves=True)
    level = float(np.average(_probed(grid, points), weights=sides.weights + 1e-30))
    return _bordered(grid, level), level


def density(scan: Scan, layout: Layout, share: float) -> tuple[Array, float]:
    """The points' counts, blurred across the gaps between them, and a share of its median at the points."""
    counts = count_cells(Points(scan.points, np.zeros(3)), layout)
    grid = _filtered(counts, np.hypot(1, 0.5 * scan.fit.radius / layout.spacing[0]), solves=False)
    level = share * float(np.median(_probed(grid, _in_cells(scan, layout))))
    return _bordered(grid, level), level


def _in_cells(scan: Scan, layout: Layout) -> Array:
    return Points(scan.points, np.zeros(3)).moved(shift(-layout.origin, 1 / layout.spacing), layout.origin)


def _filtered(integers: Array, sigma: float, solves: bool) -> Array:
    """As pairs of floats. Its scale is arbitrary, and a solution's zero too."""
    spectrum = fft(normalize(integers))
    run = kernel(integers.device, "mesh/poisson_solve")
    run(integers.size, spectrum.view(np.float32), shape=integers.shape, sigma=sigma, solves=int(solves))
    return ifft(spectrum).view(np.float32).reshape(*integers.shape, 2)


def _probed(grid: Array, points: Array) -> np.ndarray:
    values = grid.device.empty(len(points), np.float32)
    kernel(grid.device, "mesh/poisson_probe")(
        len(points), points, grid, values, shape=grid.shape[:3], count=len(points)
    )
    return values.numpy()


def _bordered(grid: Array, level: float) -> Array:
    field = grid.device.empty(grid.shape[:3], np.float32)
    kernel(grid.device, "mesh/poisson_field")(field.size, grid, field, shape=field.shape, most=level)
    return field
