"""Interpolating now, or as Dask arrays whose chunks are made when they are asked for."""

import uuid
from typing import Any

import numpy as np

from vkcompute.base.arguments import Progress
from vkcompute.base.libraries import require
from vkcompute.errors import ArgumentError
from vkcompute.geo._input import check_columns, numbers
from vkcompute.geo.interpolator import Interpolator
from vkcompute.geo.types import Grid
from vkcompute.scaling.lazy import check_chunks, is_lazy, shared

Chunks = int | str | tuple[int | str | tuple[int, ...], ...] | dict[int, int | str]  # as Dask takes them

_AUTOMATIC_BYTES = 32 << 20  # of one result in a chunk


def evaluate(
    interpolator: Interpolator, targets: Any, external: Any, chunks: Chunks | None, progress: Progress | None
) -> list[Any]:
    if chunks is None and not is_lazy(targets):
        results, diagnostics = interpolator.at(targets, external, progress)
        diagnostics.warn(interpolator.method.has_drift)
        return results

    what = interpolator.method.name
    da = require("dask.array", what)
    if is_lazy(targets):
        check_chunks(targets, f"{what}: targets")
    elif not isinstance(targets, Grid):
        targets = da.from_array(numbers(targets, f"{what}: targets"), chunks=-1, name=False)
    shape = targets.shape if isinstance(targets, Grid) else targets.shape[:-1]
    interpolator = interpolator.detached(len(shape) if isinstance(targets, Grid) else sum(targets.shape[-1:]))
    try:
        wanted = targets.chunks[:-1] if chunks is None else chunks
        sizes = da.core.normalize_chunks(wanted, shape, limit=_AUTOMATIC_BYTES, dtype=np.float64)
        places = None if isinstance(targets, Grid) else targets.rechunk((*sizes, -1))
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ArgumentError(f"{what}: chunks: {chunks!r:.80} does not suit the shape {shape}: {error}") from None
    if external is not None:
        external = external if is_lazy(external) else da.from_array(numbers(external, f"{what}: external"), name=False)
        check_columns(external, shape, f"{what}: external")
        external = (external if external.ndim > len(shape) else external[..., None]).rechunk((*sizes, -1))

    name, layers = f"{what}-{uuid.uuid4().hex}", interpolator.method.results
    grid = targets if isinstance(targets, Grid) else None
    form = {"chunks": (*sizes, (layers,)), "meta": np.empty((0,) * (len(shape) + 1)), "dtype": np.float64}
    stacked = da.map_blocks(_chunk, shared(interpolator, what), grid, places, external, name=name, **form)
    return [stacked[..., number] for number in range(layers)]


def _chunk(
    interpolator: Interpolator, grid: Grid | None, places: Any, external: Any, block_info: Any = None
) -> np.ndarray:
    if grid:
        places = grid._points([range(*ends) for ends in block_info[None]["array-location"][:-1]])
    results, diagnostics = interpolator.at(places, external)
    diagnostics.warn(interpolator.method.has_drift)
    return np.stack(results, axis=-1)
