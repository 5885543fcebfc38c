"""A camera that is led round its target. Every step is relative to the view, so scale and `up` do not matter."""

import copy
import math

import numpy as np

from vkcompute.render._fields import LARGEST
from vkcompute.render._keyframes import value_at
from vkcompute.render._parts import Camera, Light
from vkcompute.render._records import pixel_steps
from vkcompute.render.scene import Scene

_STEEPEST = math.radians(89.99)  # short of the pole, where the picture would turn over
_MOST_ZOOM = 1e4  # in or out


class Orbit:
    """The scene's camera follows its keyframes until it is first moved, and from then on stays where it is put.

    The suns of a scene that names no lights stay behind the camera, so that a model has no dark side.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene, self._home, self._home_lights = scene, scene.camera, scene.lights
        self._carries_lights = [*map(vars, scene.lights)] == [*map(vars, _suns(scene.camera))]

    def reset(self) -> None:
        self._scene.camera, self._scene.lights = self._home, self._home_lights

    def turn(self, right: float, up: float, time: float = 0.0) -> None:
        """Go round the target by these degrees."""
        position, target = self._scene.camera._ends(time)
        side, top, ahead = self._scene.camera._axes(time)
        pole = np.array(value_at(self._scene.camera, "up", time))
        pole = pole / math.hypot(*pole) if pole.any() else top
        back, bearing = np.cross(side, pole), math.radians(right)
        rise = math.atan2(-ahead @ pole, -ahead @ back) + math.radians(up)
        rise = min(max(rise, -_STEEPEST), _STEEPEST)
        way = math.cos(rise) * (math.cos(bearing) * back + math.sin(bearing) * side) + math.sin(rise) * pole
        self._place(target + math.dist(position, target) * way, target, time)

    def pan(self, right: float, down: float, height: int, time: float = 0.0) -> None:
        """Slide what is as far away as the target by these pixels, in an image of this height."""
        position, target = self._scene.camera._ends(time)
        shift = math.dist(position, target) * np.array([0, right, down]) @ pixel_steps(self._scene, time, height)
        self._place(position - shift, target - shift, time)

    def zoom(self, factor: float, time: float = 0.0) -> None:
        """Go this many times nearer to the target."""
        position, target = self._scene.camera._ends(time)
        distance, usual = math.dist(position, target), math.dist(*self._home._ends(time))
        wanted = min(max(distance / factor, usual / _MOST_ZOOM), usual * _MOST_ZOOM)
        self._place(target + (position - target) * (wanted / distance), target, time)

    def _place(self, position: np.ndarray, target: np.ndarray, time: float) -> None:
        """A step beyond the coordinates that a scene can hold, or tell apart, is not taken."""
        largest = np.abs([position, target]).max()
        if largest > LARGEST or math.dist(position, target) <= 1e-13 * largest:
            return
        old, new = self._scene.camera, copy.copy(self._scene.camera)
        new.position, new.target, new.keyframes = tuple(position), tuple(target), ()
        new.fov = value_at(old, "fov", time)
        if any(up := value_at(old, "up", time)):
            new.up = up
        self._scene.camera = new
        if self._carries_lights:
            self._scene.lights = _suns(new)


def _suns(camera: Camera) -> list[Light]:
    return Scene(camera=camera).lights
