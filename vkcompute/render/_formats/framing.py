"""A scene of one model."""

import numpy as np

from vkcompute.render._model import Model
from vkcompute.render._scene import Camera, Object, Scene

_ONE_SIDED = 0.1  # of the area


def framed(model: Model) -> Scene:
    """An open model, such as a room without its front or a relief, is seen from the side that its faces look to.

    That side is along the sum of their areas as vectors, which is zero for a closed model. Up and down do not count.
    """
    with np.errstate(all="ignore"):
        a, b, c = model.vertices[model.faces.T].astype(np.float64)
        areas = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
    side = areas.sum(axis=0) * (1, 0, 1)
    if np.linalg.norm(side) <= _ONE_SIDED * np.linalg.norm(areas, axis=1).sum():
        return Scene([model])
    turn = np.eye(4)  # from the side's view to the usual one, in which a scene frames its objects
    turn[:3, :3] = Scene().camera._axes(0.0).T @ Camera(side / np.linalg.norm(side))._axes(0.0)
    usual = Scene([Object(model, matrix=turn)]).camera
    return Scene([model], Camera(usual.position @ turn[:3, :3], usual.target @ turn[:3, :3]))
