"""The systems of ordinary kriging with a spherical model, in NumPy or CuPy."""

from types import ModuleType
from typing import Any

from vkcompute.geo.cases import Kriging


def systems(problem: Kriging, places: Any, distances: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The matrices and right sides, from each target's neighbours and their distances from it."""
    (count, k), model = distances.shape, problem.model

    def gamma(h: Any) -> Any:
        h = xp.minimum(h * (1 / model.range), 1)
        return model.nugget + h * (1.5 * model.partial_sill - 0.5 * model.partial_sill * h * h)

    matrices, sides = xp.ones((count, k + 1, k + 1), places.dtype), xp.ones((count, k + 1), places.dtype)
    x, y = (places[:, :, None, axis] - places[:, None, :, axis] for axis in range(2))
    matrices[:, :k, :k], sides[:, :k] = gamma(xp.sqrt(x * x + y * y)), gamma(distances)
    matrices.reshape(count, -1)[:, :: k + 2] = 0
    return matrices, sides
