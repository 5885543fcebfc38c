"""Smooth fields on a grid from the points of a scan, by Fourier transforms."""

import numpy as np

from vkcompute.mesh._fields import Layout, count_cells
from vkcompute.mesh._scan import NEIGHBORS, Scan, Sides
from vkcompute.mesh._screen import Samples, correction, values_at
from vkcompute.mesh.points import Points, shift
from vkcompute.operations import ChosenForm, operation
from vkcompute.primitives import fft, ifft
from vkcompute.runtime import Array
from vkcompute.toolchain.shader import glsl_numbers

_LEAST_BLUR = 0.5  # cells
_SOURCE_UNIT = 2.0**20  # the integer for a cell's worth of surface
_LEAST_STRIDE, _NODES_A_RADIUS = 2, 4  # cells between the screen's nodes, and nodes along a usual patch's radius


def indicator(scan: Scan, sides: Sides, layout: Layout) -> tuple[Array, float]:
    """A field whose gradient is nearest to the scan's inward normals, and the level at which it passes the points."""
    cell, points = layout.spacing[0], _in_cells(scan, layout)
    sigma = np.hypot(_LEAST_BLUR, max(scan.fit.noise, 0.1 * scan.fit.radius) / cell)
    discs, grid = _solved(points, (sides.patches, scan.neighbors, sides.opinions), layout, sigma)
    values = values_at(grid, points).numpy()
    level = float(np.average(values, weights=sides.weights + 1e-30))
    stride = max(_LEAST_STRIDE, scan.fit.radius / cell / _NODES_A_RADIUS)
    return _field(grid, correction(grid, values, level, points, scan.neighbors, discs, stride), level), level


@operation("mesh/poisson_sources")
def _solved(
    form: ChosenForm, points: Array, patches: tuple[Array, ...], layout: Layout, sigma: float
) -> tuple[Array, Samples]:
    """The points' discs, and the solution for their normals. `patches` comes with its neighbours and opinions."""
    count, discs = len(points), form.device.empty((len(points), 8), np.float32)
    form.kernel("mesh/poisson_discs")(count, *patches, discs, scale=1 / layout.spacing[0], count=count, k=NEIGHBORS)
    sources, parts = form.device.zeros(layout.shape, np.int32), glsl_numbers("mesh/poisson_sources.comp").PARTS
    form.kernel()(parts * count, points, discs, sources, shape=layout.shape, count=count, unit=_SOURCE_UNIT)
    return discs, _filtered(sources, 1 / _SOURCE_UNIT, sigma, solves=True)


def density(scan: Scan, layout: Layout, share: float) -> tuple[Array, float]:
    """The points' counts, blurred across the gaps between them, and a share of its median at the points."""
    counts = count_cells(Points(scan.points), layout).view(np.int32)
    grid = _filtered(counts, 1, np.hypot(1, 0.5 * scan.fit.radius / layout.spacing[0]), solves=False)
    level = share * float(np.median(values_at(grid, _in_cells(scan, layout)).numpy()))
    no_correction = Samples(scan.device.zeros((2, 2, 2, 2), np.float32), max(layout.shape))
    return _field(grid, no_correction, level), level


def _in_cells(scan: Scan, layout: Layout) -> Array:
    return Points(scan.points).moved(shift(-layout.origin, 1 / layout.spacing), layout.origin)


@operation("mesh/poisson_solve")
def _filtered(form: ChosenForm, integers: Array, scale: float, sigma: float, solves: bool) -> Samples:
    """The integers times `scale`, blurred. A solution's zero is arbitrary."""
    grid = form.device.empty(integers.shape, np.complex64)
    form.kernel("mesh/poisson_load")(grid.size, integers, grid.view(np.float32), count=grid.size, scale=scale)
    grid = fft(grid)
    form.kernel()(grid.size, grid.view(np.float32), shape=grid.shape, sigma=sigma, solves=int(solves))
    return Samples(ifft(grid).view(np.float32).reshape(*integers.shape, 2))


@operation("mesh/poisson_field")
def _field(form: ChosenForm, samples: Samples, added: Samples, level: float) -> Array:
    """Their sum, with a border that is outside."""
    field = form.device.empty(samples.shape, np.float32)
    constants = {"shape": field.shape, "level": level, "nodes": added.shape, "stride": added.stride}
    form.kernel()(field.size, samples.grid, added.grid, field, **constants)
    return field
