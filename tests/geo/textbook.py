"""The reference's answers, for the arguments that `krige` takes."""

import dataclasses
import math

from vkcompute.geo import _reference


def kriged(points, values, targets, model, neighbors=None, drift=None, **options):
    """A row of estimates and one of variances. Of the model it reads only the numbers."""
    radius, fewest = options.pop("radius", math.inf), options.pop("min_neighbors", 1)
    external = options.pop("external", None)
    external = external and tuple(each.reshape(len(each), -1) for each in external)
    structures = [_reference.Structure(**dataclasses.asdict(each)) for each in model.structures]
    method = _reference.Kriging(model.nugget, structures, drift, **options)
    if neighbors is None:
        return method.from_all(points, values, targets, external)
    nearest = _reference.nearest(points, targets, neighbors, radius)[1]
    return method.from_neighbors(points, values, targets, nearest, fewest, external)
