"""A scene of one model."""

import math
from typing import TYPE_CHECKING

import numpy as np

from vkcompute.base.floats import near_one
from vkcompute.render._model import Model
from vkcompute.render._parts import Camera, Light, Object

if TYPE_CHECKING:
    from vkcompute.render.scene import Scene

_ONE_SIDED = 0.1  # of the area
_MARGIN = 1.05


def framed(scene_type: type["Scene"], model: Model) -> "Scene":
    """An open model, such as a room without its front or a relief, is seen from the side that its faces look to.

    That side is along the sum of their areas as vectors, which is zero for a closed model. Up and down do not count.
    Suns would leave most of a room in shadow, so it gets a lamp at its opening and another by the camera.
    """
    with np.errstate(all="ignore"):
        a, b, c = near_one(model.vertices)[model.faces.T]
        areas = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
    side = areas.sum(axis=0) * (1, 0, 1)
    if np.linalg.norm(side) <= _ONE_SIDED * np.linalg.norm(areas, axis=1).sum():
        return scene_type([model])
    side /= np.linalg.norm(side)
    turn = np.eye(4)  # from the side's view to the usual one, in which a scene frames its objects
    turn[:3, :3] = scene_type().camera._axes(0.0).T @ Camera(side)._axes(0.0)
    usual = scene_type([Object(model, matrix=turn)]).camera
    eye, middle = np.array([usual.position, usual.target]) @ turn[:3, :3]
    right, up, ahead = (camera := Camera(eye, middle))._axes(0.0) * math.dist(eye, middle)
    lamps = [
        Light(middle + 0.12 * right + 0.18 * up - 0.3 * ahead, intensity=0.6),
        Light(eye - 0.1 * right, intensity=0.1),
    ]
    return scene_type([model], camera, lamps)


def fit(scene: "Scene", aspect: float) -> None:
    """Takes a camera that frames a square back until the sides of a narrower picture cut nothing off."""
    if aspect < 1:
        camera = scene.camera
        axes = camera._axes(0.0)
        across, _, ahead = axes @ (scene._corners() - camera.position).T
        needed = _MARGIN * np.abs(across) / (aspect * np.tan(np.radians(camera.fov) / 2))
        camera.position = camera.position - (needed - ahead).max(initial=0) * axes[2]
