"""Smooth fields on a grid from the points of a scan, by Fourier transforms."""

import numpy as np

from vkcompute.mesh._fields import Layout, count_cells
from vkcompute.mesh._points import Points, shift
from vkcompute.mesh._scan import NEIGHBORS, Scan, Sides
from vkcompute.mesh._screen import Samples, correction
from vkcompute.operations.shipped import kernel
from vkcompute.primitives import fft, ifft
from vkcompute.runtime.array import Array

_LEAST_BLUR = 0.5  # cells
_SOURCE_UNIT = 2.0**20  # the integer for a cell's worth of surface
_LEAST_STRIDE, _NODES_A_RADIUS = 2, 4  # cells between the screen's nodes, and nodes along a usual patch's radius


def indicator(scan: Scan, sides: Sides, layout: Layout) -> tuple[Array, float]:
    """A field whose gradient is nearest to the scan's inward normals, and the level at which it passes the points."""
    device, cell, count = scan.device, layout.spacing[0], len(scan)
    points, discs = _in_cells(scan, layout), device.empty((count, 8), np.float32)
    kernel(device, "mesh/poisson_discs")(
        count, sides.patches, scan.neighbors, sides.opinions, discs, scale=1 / cell, count=count, k=NEIGHBORS
    )
    sources = device.zeros(layout.shape, np.int32)
    kernel(device, "mesh/poisson_sources")(
        8 * count, points, discs, sources, shape=layout.shape, count=count, unit=_SOURCE_UNIT
    )
    sigma = np.hypot(_LEAST_BLUR, max(scan.fit.noise, 0.1 * scan.fit.radius) / cell)
    grid = _filtered(sources, 1 / _SOURCE_UNIT, sigma, solves=True)
    del sources
    level = float(np.average(grid.at(points), weights=sides.weights + 1e-30))
    stride = max(_LEAST_STRIDE, scan.fit.radius / cell / _NODES_A_RADIUS)
    return _field(grid, correction(grid, level, points, scan.neighbors, discs, stride), level), level


def density(scan: Scan, layout: Layout, share: float) -> tuple[Array, float]:
    """The points' counts, blurred across the gaps between them, and a share of its median at the points."""
    counts = count_cells(Points(scan.points, np.zeros(3)), layout).view(np.int32)
    grid = _filtered(counts, 1, np.hypot(1, 0.5 * scan.fit.radius / layout.spacing[0]), solves=False)
    level = share * float(np.median(grid.at(_in_cells(scan, layout))))
    no_correction = Samples(scan.device.zeros((2, 2, 2, 2), np.float32), max(layout.shape))
    return _field(grid, no_correction, level), level


def _in_cells(scan: Scan, layout: Layout) -> Array:
    return Points(scan.points, np.zeros(3)).moved(shift(-layout.origin, 1 / layout.spacing), layout.origin)


def _filtered(integers: Array, scale: float, sigma: float, solves: bool) -> Samples:
    """The integers times `scale`, blurred. A solution's zero is arbitrary."""
    device, grid = integers.device, integers.device.empty(integers.shape, np.complex64)
    kernel(device, "mesh/poisson_load")(grid.size, integers, grid.view(np.float32), count=grid.size, scale=scale)
    grid = fft(grid)
    run = kernel(device, "mesh/poisson_solve")
    run(grid.size, grid.view(np.float32), shape=grid.shape, sigma=sigma, solves=int(solves))
    return Samples(ifft(grid).view(np.float32).reshape(*integers.shape, 2))


def _field(samples: Samples, added: Samples, level: float) -> Array:
    """Their sum, with a border that is outside."""
    field = samples.grid.device.empty(samples.shape, np.float32)
    constants = {"shape": field.shape, "level": level, "nodes": added.shape, "stride": added.stride}
    kernel(field.device, "mesh/poisson_field")(field.size, samples.grid, added.grid, field, **constants)
    return field
